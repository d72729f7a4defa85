package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	authentication "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

// Pod is a process with the arguments, environment and ServiceAccount of a
// Deployment. Only its ports differ: each is moved to a free one on loopback.
type Pod struct {
	*serve.Process
	*corev1.Pod
	Deployment string

	cluster *Cluster
	log     string
	// addresses has each port by its name and by its number in the Deployment.
	addresses map[string]string
}

// PodOptions say how to run a Deployment's container.
type PodOptions struct {
	// Program is the executable that replaces the image.
	Program string
	// Env is added to the container's.
	Env []string
	// NoProbes is for a program that serves no probes, and counts as ready at once.
	NoProbes bool
}

// Address returns the host:port of a named port.
func (p *Pod) Address(port string) string { return p.addresses[port] }

// Pods returns the pods of a Deployment that are ready, oldest first, or with "" all.
func (c *Cluster) Pods(deployment string) []*Pod {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.pods), func(p *Pod) bool { return deployment != "" && p.Deployment != deployment })
}

// Run starts one pod of a Deployment, and waits until its readiness probe passes.
// The Pod is a real object, and so goes through Pod Security admission.
func (c *Cluster) Run(ctx context.Context, namespace, deployment string, o PodOptions) (*Pod, error) {
	d, err := c.Kube.AppsV1().Deployments(namespace).Get(ctx, deployment, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	p := &Pod{Deployment: deployment, cluster: c, Pod: &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}}
	p.GenerateName, p.Spec.NodeName = deployment+"-", nodeName
	if err := p.remapPorts(); err != nil {
		return nil, err
	}
	pods := c.Kube.CoreV1().Pods(namespace)
	if p.Pod, err = pods.Create(ctx, p.Pod, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	env, err := p.buildEnvironment(ctx)
	if err != nil {
		return nil, err
	}
	p.log = c.getPath("pod-" + p.Name + ".log")
	cmd := exec.Command(o.Program, p.Spec.Containers[0].Args...)
	cmd.Env = append(env, o.Env...)
	if p.Process, err = serve.StartProcess(p.log, cmd); err != nil {
		return nil, err
	}
	if err = p.setReady(ctx, corev1.ConditionFalse); err == nil && !o.NoProbes {
		err = p.Await(ctx, func() error { return p.probe(ctx) })
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w\n%s", p.Name, err, readLogTail(p.log)), p.Process.Kill())
	}
	c.mu.Lock()
	c.pods = append(c.pods, p)
	c.mu.Unlock()
	return p, p.setReady(ctx, corev1.ConditionTrue)
}

var listenFlag = regexp.MustCompile(`^(--[a-z-]+=)(?:127\.0\.0\.1)?:(\d+)$`)

func (p *Pod) remapPorts() error {
	container := &p.Spec.Containers[0]
	p.addresses = map[string]string{}
	for i, port := range container.Ports {
		number := strconv.Itoa(int(port.ContainerPort))
		address, err := rig.FreeAddress()
		if err != nil {
			return err
		}
		p.addresses[port.Name], p.addresses[number] = address, address
		container.Ports[i].ContainerPort = intstr.Parse(getPort(address)).IntVal
	}
	for i, arg := range container.Args {
		if m := listenFlag.FindStringSubmatch(arg); m != nil {
			if p.addresses[m[2]] == "" {
				return fmt.Errorf("%s listens on a port that it does not declare: %s", p.Deployment, arg)
			}
			container.Args[i] = m[1] + p.addresses[m[2]]
		}
	}
	for i, v := range container.Env {
		if strings.HasSuffix(v.Name, "_PORT") && p.addresses[v.Value] != "" {
			container.Env[i].Value = getPort(p.addresses[v.Value])
		}
	}
	return nil
}

func getPort(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

// buildEnvironment has a kubeconfig in place of the token that a kubelet would mount.
func (p *Pod) buildEnvironment(ctx context.Context) ([]string, error) {
	core, container := p.cluster.Kube.CoreV1(), p.Spec.Containers[0]
	token, err := core.ServiceAccounts(p.Namespace).CreateToken(ctx, p.Spec.ServiceAccountName, &authentication.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	kubeconfig := p.cluster.getPath(p.Name + ".kubeconfig")
	env := []string{"KUBECONFIG=" + kubeconfig, "CLUSTER_DOMAIN=cluster.local"}
	for _, v := range container.Env {
		switch from := v.ValueFrom; {
		case from == nil:
		case from.FieldRef != nil:
			v.Value = map[string]string{"metadata.name": p.Name, "metadata.namespace": p.Namespace}[from.FieldRef.FieldPath]
		case from.ResourceFieldRef != nil && from.ResourceFieldRef.Resource == "limits.memory":
			v.Value = strconv.FormatInt(container.Resources.Limits.Memory().Value(), 10)
		case from.ConfigMapKeyRef != nil:
			cm, err := core.ConfigMaps(p.Namespace).Get(ctx, from.ConfigMapKeyRef.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			v.Value = cm.Data[from.ConfigMapKeyRef.Key]
		}
		if v.ValueFrom != nil && v.Value == "" {
			return nil, fmt.Errorf("the rig cannot resolve the variable %s of %s", v.Name, p.Deployment)
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env, p.cluster.WriteKubeconfig(kubeconfig, token.Status.Token)
}

// prober, like a kubelet, does not check certificates.
var probeClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (p *Pod) probe(ctx context.Context) error {
	container := p.Spec.Containers[0]
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		get := probe.HTTPGet
		url := strings.ToLower(string(get.Scheme)) + "://" + p.addresses[get.Port.String()] + get.Path
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		request.Header.Set("User-Agent", "kube-probe/1.34")
		for _, header := range get.HTTPHeaders {
			request.Header.Set(header.Name, header.Value)
		}
		response, err := probeClient.Do(request)
		if err != nil {
			return err
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s returned %s", url, response.Status)
		}
	}
	return nil
}

func (p *Pod) setReady(ctx context.Context, ready corev1.ConditionStatus) error {
	patch := fmt.Sprintf(`{"status": {"phase": "Running", "podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": %q}]}}`, ready)
	_, err := p.cluster.Kube.CoreV1().Pods(p.Namespace).Patch(ctx, p.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}

// Stop deletes the pod as a kubelet would, and fails unless it exits cleanly. It
// leaves its Service at once, so there is no need to wait out a preStop.
func (p *Pod) Stop(ctx context.Context) error {
	p.removeFromEndpoints()
	err := p.cluster.Kube.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{})
	return errors.Join(err, p.Process.Stop(ctx), p.remove(ctx))
}

// Kill sends SIGKILL. The pod is not replaced.
func (p *Pod) Kill(ctx context.Context) error {
	err := p.Process.Kill()
	p.removeFromEndpoints()
	return errors.Join(err, p.remove(ctx))
}

func (p *Pod) removeFromEndpoints() {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	p.cluster.pods = slices.DeleteFunc(p.cluster.pods, func(other *Pod) bool { return other == p })
}

func (p *Pod) remove(ctx context.Context) error {
	return p.cluster.Kube.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, *metav1.NewDeleteOptions(0))
}
