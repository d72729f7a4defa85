// Package kube runs a real Kubernetes control plane on loopback: etcd, the API
// server and the controller manager. There is no kubelet and no cluster network,
// so it runs pods as processes, and routes Services itself.
package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

// Cluster is a running control plane.
type Cluster struct {
	// Kubeconfig is the path of an administrator's kubeconfig. Kube and Dynamic use
	// it.
	Kubeconfig string
	Kube       kubernetes.Interface
	Dynamic    dynamic.Interface
	// ServiceProxy is the address of an HTTP CONNECT proxy to the Services.
	ServiceProxy string

	dir       string
	programs  map[string]string
	url       string
	apiArgs   []string
	apiServer *serve.Process
	closers   []func() error
	services  listers.ServiceLister

	mu   sync.Mutex
	pods []*Pod
	// externalEndpoints maps Services, as namespace/name, to servers that tests run.
	externalEndpoints map[string]string
}

// Start returns once the cluster is ready. It keeps its files in dir.
func Start(ctx context.Context, dir string) (_ *Cluster, err error) {
	c := &Cluster{dir: dir, Kubeconfig: filepath.Join(dir, "admin.kubeconfig"), externalEndpoints: map[string]string{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()
	if c.programs, err = Programs(ctx); err != nil {
		return nil, err
	}
	var addresses [3]string
	for i := range addresses {
		if addresses[i], err = rig.FreeAddress(); err != nil {
			return nil, err
		}
	}
	etcd, peer, api := "http://"+addresses[0], "http://"+addresses[1], addresses[2]
	if err := c.startComponent("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer); err != nil {
		return nil, err
	}
	network, err := c.listenForNetwork()
	if err != nil {
		return nil, err
	}
	if err := c.configureAPIServer(api, etcd); err != nil {
		return nil, err
	}
	c.closers = append(c.closers, c.KillAPIServer)
	if err := c.StartAPIServer(ctx); err != nil {
		return nil, err
	}
	if err := errors.Join(c.serveNetwork(ctx, network), c.startNode(ctx)); err != nil {
		return nil, err
	}
	// There is no Deployment controller: Run creates the pods, so a killed one is not
	// replaced.
	return c, c.startComponent("kube-controller-manager", "--kubeconfig", c.Kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400",
		"--controllers=garbagecollector,namespace,serviceaccount,clusterrole-aggregation")
}

func (c *Cluster) getPath(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) startComponent(name string, args ...string) error {
	p, err := serve.StartProcess(c.getPath(name+".log"), exec.Command(c.programs[name], args...))
	if err == nil {
		c.closers = append(c.closers, p.Kill)
	}
	return err
}

func (c *Cluster) configureAPIServer(address, etcd string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	token := rand.Text()
	// Whatever the API server dials in the cluster goes through the rig, which dials only loopback.
	egress := fmt.Sprintf(`{"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration", "egressSelections": [
		{"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": %q}}}}]}`, c.getPath(egressSocket))
	for name, content := range map[string]string{"accounts.key": string(keyPEM), "tokens.csv": token + ",admin,admin,system:masters\n", "egress.json": egress} {
		if err := os.WriteFile(c.getPath(name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	host, port, _ := net.SplitHostPort(address)
	c.url = "https://" + address
	c.apiArgs = []string{
		"--etcd-servers", etcd, "--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type=none",
		"--cert-dir", c.dir, "--authorization-mode=RBAC", "--token-auth-file", c.getPath("tokens.csv"), "--egress-selector-config-file", c.getPath("egress.json"),
		"--service-account-issuer", c.url, "--service-account-key-file", c.getPath("accounts.key"), "--service-account-signing-key-file", c.getPath("accounts.key"),
		"--service-cluster-ip-range=10.96.0.0/16", "--kubelet-preferred-address-types=InternalIP",
	}
	return c.WriteKubeconfig(c.Kubeconfig, token)
}

// WriteKubeconfig writes a file for the user who has a token.
func (c *Cluster) WriteKubeconfig(path, token string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"rig": {Server: c.url, CertificateAuthority: c.getPath("apiserver.crt")}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"rig": {Token: token}},
		Contexts:  map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}}, CurrentContext: "rig",
	}, path)
}

// StartAPIServer returns once it is ready. Call it after KillAPIServer.
func (c *Cluster) StartAPIServer(ctx context.Context) (err error) {
	if c.apiServer, err = serve.StartProcess(c.getPath("kube-apiserver.log"), exec.Command(c.programs["kube-apiserver"], c.apiArgs...)); err != nil {
		return err
	}
	err = c.apiServer.Await(ctx, func() error {
		if c.Kube == nil {
			if err := c.connect(); err != nil {
				return err // the server has yet to write its certificate
			}
		}
		return c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	if err != nil {
		return fmt.Errorf("starting the API server: %w\n%s", err, readLogTail(c.getPath("kube-apiserver.log")))
	}
	return nil
}

func (c *Cluster) connect() error {
	// The key is written after the certificate.
	if _, err := os.Stat(c.getPath("apiserver.key")); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if c.Dynamic, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	c.Kube, err = kubernetes.NewForConfig(config)
	return err
}

// KillAPIServer sends SIGKILL to the API server.
func (c *Cluster) KillAPIServer() error {
	p := c.apiServer
	c.apiServer = nil
	if p == nil {
		return nil
	}
	return p.Kill()
}

// Kubectl runs kubectl as the administrator.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return runCommand(exec.CommandContext(ctx, c.programs["kubectl"], append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.getPath("kubectl")}, args...)...))
}

// Close stops every process. It fails if one had exited unexpectedly.
func (c *Cluster) Close() (err error) {
	for _, p := range c.Pods("") {
		if closeErr := p.Close(); closeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w\n%s", p.Name, closeErr, readLogTail(p.log)))
		}
	}
	for _, closer := range slices.Backward(c.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Logs returns the output of each pod, past or present, whose name has the prefix.
func (c *Cluster) Logs(prefix string) map[string]string {
	logs := map[string]string{}
	paths, _ := filepath.Glob(c.getPath("pod-" + prefix + "*.log")) // the pattern is well formed
	for _, path := range paths {
		text, _ := os.ReadFile(path) // an unreadable log is an empty one
		logs[strings.TrimSuffix(strings.TrimPrefix(filepath.Base(path), "pod-"), ".log")] = string(text)
	}
	return logs
}

func readLogTail(path string) string {
	text, _ := os.ReadFile(path) // the log only adds detail to another error
	return string(text[max(0, len(text)-4<<10):])
}
