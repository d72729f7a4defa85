// Package kubernetes_test applies deploy/, as it is shipped, to a real control
// plane, and uses it as a platform team and its tenants would.
package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/rig/kube"
	"backstop.dev/conformance/serve"
)

const (
	systemNamespace = "knative-eventing"
	// stepTimeout limits each wait for a condition.
	stepTimeout = 90 * time.Second
)

// backend is one directory of deploy/.
type backend struct {
	name, class string
	channel     conformance.Resource
}

var (
	memory    = backend{"inmemory", "InMemory", serve.InMemoryChannel}
	jetStream = backend{"natsjetstream", "NatsJetStreamBroker", serve.JetStreamChannel}
	kafka     = backend{"kafka", "Kafka", serve.KafkaChannel}
)

func (b backend) getDeploymentName(role string) string { return "backstop-" + b.name + "-" + role }

// environment is a cluster and its NATS and Kafka servers.
type environment struct {
	*kube.Cluster
	dir, binary string
	nats        *rig.NATS
	kafka       *rig.Kafka
	installs    sync.Map
	// logSnapshot, if set, replaces the pods' logs in close. It ends before a restart
	// of the API server, which denies every request until it has loaded its roles.
	logSnapshot map[string]string
}

func newEnvironment(ctx context.Context) (e *environment, err error) {
	e = &environment{}
	if e.binary, err = serve.Binary(); err != nil {
		return nil, err
	}
	if e.dir, err = os.MkdirTemp("", "backstop-kube-"); err != nil {
		return nil, err
	}
	if e.Cluster, err = kube.Start(ctx, e.dir); err != nil {
		return nil, errors.Join(err, os.RemoveAll(e.dir))
	}
	return e, nil
}

var permissionDeniedPattern = regexp.MustCompile(`.*cannot \w+ resource.*`)

// close fails if a process has exited, or was ever denied a permission.
func (e *environment) close() error {
	err := e.Close()
	if e.logSnapshot == nil {
		e.logSnapshot = e.Logs("backstop-")
	}
	for pod, log := range e.logSnapshot {
		if line := permissionDeniedPattern.FindString(log); line != "" {
			err = errors.Join(err, fmt.Errorf("%s lacks a permission: %s", pod, line))
		}
	}
	if e.nats != nil {
		err = errors.Join(err, e.nats.Close())
	}
	if e.kafka != nil {
		err = errors.Join(err, e.kafka.Close())
	}
	return errors.Join(err, os.RemoveAll(e.dir))
}

// sharedEnvironment is the cluster with no Knative. It starts with the first test that needs it.
var sharedEnvironment *environment

var startSharedEnvironment = sync.OnceValue(func() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*stepTimeout)
	defer cancel()
	if sharedEnvironment, err = newEnvironment(ctx); err != nil {
		return err
	}
	return sharedEnvironment.install(ctx, "core", "controller", "webhook")
})

func TestMain(m *testing.M) {
	status := m.Run()
	if sharedEnvironment != nil {
		if err := sharedEnvironment.close(); err != nil {
			fmt.Println("FAIL:", err)
			status = 1
		}
	}
	os.Exit(status)
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: needs a Kubernetes control plane")
	}
}

// getSharedEnvironment returns the shared environment, with these backends running.
func getSharedEnvironment(t *testing.T, backends ...backend) *environment {
	t.Helper()
	skipIfShort(t)
	requireNoError(t, startSharedEnvironment())
	sharedEnvironment.installBackends(t, backends...)
	return sharedEnvironment
}

func (e *environment) installBackends(t *testing.T, backends ...backend) {
	t.Helper()
	t.Cleanup(func() { e.printLogsOnFailure(t) })
	for _, b := range backends {
		install, _ := e.installs.LoadOrStore(b.name, sync.OnceValue(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), 2*stepTimeout)
			defer cancel()
			return errors.Join(e.startServer(ctx, b), e.install(ctx, b.name, "controller", "webhook"))
		}))
		requireNoError(t, install.(func() error)())
		if len(e.Pods(b.getDeploymentName("dispatcher"))) == 0 {
			requireNoError(t, e.scaleDispatchers(newStepContext(t), b, 1))
		}
	}
}

// printLogsOnFailure prints the warnings and errors that the processes logged, if t has failed.
func (e *environment) printLogsOnFailure(t *testing.T) {
	if !t.Failed() {
		return
	}
	for pod, log := range e.Logs("backstop-") {
		lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(log), "\n"), func(line string) bool {
			return line == "" || strings.Contains(line, `"INFO"`) || strings.Contains(line, "deliveries are")
		})
		if len(lines) > 0 {
			t.Logf("%s:\n%s", pod, strings.Join(lines[max(0, len(lines)-8):], "\n"))
		}
	}
}

// startServer starts a backend's server, and names it in the operator's ConfigMaps.
func (e *environment) startServer(ctx context.Context, b backend) (err error) {
	configure := func(name, key, value string) error {
		cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{key: value}}
		_, err := e.Kube.CoreV1().ConfigMaps(systemNamespace).Create(ctx, cm, metav1.CreateOptions{})
		return err
	}
	switch b.name {
	case jetStream.name:
		if e.nats, err = rig.StartNATS(ctx, rig.NATSOptions{}); err == nil {
			err = configure("config-nats", "eventing-nats", "url: "+e.nats.URL)
		}
	case kafka.name:
		if e.kafka, err = rig.StartKafka(ctx, rig.KafkaOptions{}); err == nil {
			err = errors.Join(configure("kafka-broker-config", "bootstrap.servers", e.kafka.Brokers), configure("kafka-channel-config", "bootstrap.servers", e.kafka.Brokers))
		}
	}
	return err
}

// install applies a directory of deploy/, and runs one pod of each role.
func (e *environment) install(ctx context.Context, directory string, roles ...string) error {
	if _, err := e.Kubectl(ctx, "apply", "-k", "../../deploy/"+directory); err != nil {
		return err
	}
	// kubectl fails at once on a definition that has no conditions yet.
	if err := pollUntil(ctx, func() error {
		_, err := e.Kubectl(ctx, "wait", "--for=condition=Established", "crd", "--all")
		return err
	}); err != nil {
		return err
	}
	var pods errgroup.Group
	for _, role := range roles {
		pods.Go(func() error {
			_, err := e.startPod(ctx, "backstop-"+directory+"-"+role)
			return err
		})
	}
	return pods.Wait()
}

func (e *environment) startPod(ctx context.Context, deployment string, env ...string) (*kube.Pod, error) {
	env = append(env, "BACKSTOP_SERVICE_PROXY="+e.ServiceProxy, "BACKSTOP_KAFKA_SESSION_TIMEOUT=6s")
	return e.Run(ctx, systemNamespace, deployment, kube.PodOptions{Program: e.binary, Env: env})
}

// scaleDispatchers starts dispatchers, or stops the newest.
func (e *environment) scaleDispatchers(ctx context.Context, b backend, n int, env ...string) (err error) {
	for name := b.getDeploymentName("dispatcher"); err == nil; {
		switch pods := e.Pods(name); {
		case len(pods) < n:
			_, err = e.startPod(ctx, name, env...)
		case len(pods) > n:
			err = pods[len(pods)-1].Stop(ctx)
		default:
			return nil
		}
	}
	return err
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newStepContext returns a context for one step of a test, or of its cleanup.
func newStepContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), stepTimeout)
	t.Cleanup(cancel)
	return ctx
}

// pollUntil calls check until it returns nil, or ctx ends.
func pollUntil(ctx context.Context, check func() error) (lastErr error) {
	for interval := 10 * time.Millisecond; ; interval = min(2*interval, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		select {
		case <-ctx.Done():
			return lastErr
		case <-time.After(interval):
		}
	}
}

func waitUntil(t *testing.T, check func() error) {
	t.Helper()
	requireNoError(t, pollUntil(newStepContext(t), check))
}
