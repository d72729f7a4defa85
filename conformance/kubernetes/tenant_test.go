package kubernetes_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	duck "knative.dev/pkg/apis/duck/v1"

	"backstop.dev/conformance"
)

const annotationPrefix = "delivery.backstop.dev/"

// tenant is one test's namespace. What it applies is deleted when the test ends.
type tenant struct {
	*testing.T
	environment *environment
	namespace   string
	applied     []resource
}

func (e *environment) newTenant(t *testing.T) *tenant {
	n := &tenant{T: t, environment: e, namespace: "t" + strings.ToLower(rand.Text()[:9])}
	requireNoError(t, e.createNamespace(newStepContext(t), n.namespace))
	t.Cleanup(func() {
		slices.Reverse(n.applied)
		requireNoError(t, e.deleteAndWait(newStepContext(t), n.applied...))
	})
	return n
}

func (n *tenant) withName(r resource, name string) resource { return r.Named(n.namespace, name) }

func (n *tenant) newBroker(b backend, name string) resource {
	return n.withName(conformance.BrokerOfClass(b.class), name)
}

// newGenericChannel returns a Channel that is stored on a backend.
func (n *tenant) newGenericChannel(b backend, name string) resource {
	template := fields{"apiVersion": b.channel.APIVersion, "kind": b.channel.Kind}
	return n.withName(resource{APIVersion: "messaging.knative.dev/v1", Kind: "Channel", Spec: fields{"channelTemplate": template}}, name)
}

// forEachTopic runs a test on a backend's channel and on its Broker, concurrently.
func forEachTopic(t *testing.T, e *environment, b backend, test func(n *tenant, topic resource)) {
	var running sync.WaitGroup
	for _, topic := range []resource{b.channel, conformance.BrokerOfClass(b.class)} {
		running.Go(func() {
			t.Run(topic.Kind, func(t *testing.T) {
				n := e.newTenant(t)
				test(n, n.withName(topic, "events"))
			})
		})
	}
	running.Wait()
}

func buildReference(r resource) fields {
	return fields{"apiVersion": r.APIVersion, "kind": r.Kind, "name": r.Metadata.Name}
}

func (n *tenant) apply(resources ...resource) {
	n.Helper()
	for _, r := range resources {
		_, err := n.environment.applyResource(newStepContext(n.T), r)
		requireNoError(n.T, err)
		n.applied = append(n.applied, r)
	}
}

// applyAndWait applies resources, and waits until they are in effect.
func (n *tenant) applyAndWait(resources ...resource) {
	n.Helper()
	n.apply(resources...)
	for _, r := range resources {
		n.waitForObject(r, object.checkInEffect)
	}
}

// checkRejected returns nil if admission rejects r with a message that contains text.
func (n *tenant) checkRejected(r resource, text string) error {
	if _, err := n.environment.applyResource(newStepContext(n.T), r, metav1.DryRunAll); err == nil || !strings.Contains(err.Error(), text) {
		return errors.Join(fmt.Errorf("%s with %v and %v was not rejected for %q", r, r.Spec, r.Metadata.Annotations, text), err)
	}
	return nil
}

func (n *tenant) assertRejected(r resource, text string) {
	n.Helper()
	if err := n.checkRejected(r, text); err != nil {
		n.Error(err)
	}
}

func (n *tenant) patch(r resource, patch string) error {
	_, err := n.environment.getClient(r).Patch(newStepContext(n.T), r.Metadata.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func (n *tenant) waitForObject(r resource, check func(object) error) (o object) {
	n.Helper()
	waitUntil(n.T, func() (err error) {
		if o, err = n.environment.getObject(n.Context(), r); err != nil {
			return err
		}
		return check(o)
	})
	return o
}

// waitForConditions waits for conditions, in the format of object.checkCondition.
func (n *tenant) waitForConditions(r resource, conditions ...string) object {
	n.Helper()
	return n.waitForObject(r, func(o object) (err error) {
		for _, c := range conditions {
			err = errors.Join(err, o.checkCondition(c))
		}
		return err
	})
}

// waitForField waits for a field to have a value.
func (n *tenant) waitForField(r resource, path, expected string) object {
	n.Helper()
	return n.waitForObject(r, func(o object) error {
		if got := o.getField(path); got != expected {
			return fmt.Errorf("%s has %s %q, expected %q", r, path, got, expected)
		}
		return nil
	})
}

// setFeature sets a key of config-features until the test ends.
func (n *tenant) setFeature(key, value string) {
	n.Helper()
	features := resource{APIVersion: "v1", Kind: "ConfigMap"}.Named(systemNamespace, "config-features")
	requireNoError(n.T, n.patch(features, fmt.Sprintf(`{"data": {%q: %q}}`, key, value)))
	n.Cleanup(func() { requireNoError(n.T, n.patch(features, fmt.Sprintf(`{"data": {%q: null}}`, key))) })
}

func (n *tenant) waitForAddress(topic resource) duck.Addressable {
	n.Helper()
	return *n.waitForConditions(topic, "Addressable=True").Status.Address
}

// postEvent sends one event, whose type is its id, through the cluster's Services.
func (e *environment) postEvent(address duck.Addressable, id, token string) (int, error) {
	request, err := http.NewRequest(http.MethodPost, address.URL.String(), strings.NewReader("{}"))
	if err != nil {
		return 0, err
	}
	request.Header = http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {id}, "Ce-Type": {id}, "Ce-Source": {"test"}, "Content-Type": {"application/json"}}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	trusted := x509.NewCertPool()
	if address.CACerts != nil {
		trusted.AppendCertsFromPEM([]byte(*address.CACerts))
	}
	transport := &http.Transport{DialContext: e.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: trusted}}
	response, err := (&http.Client{Transport: transport, Timeout: time.Minute}).Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// assertResponse posts one event and checks the response status, without retrying.
func (n *tenant) assertResponse(expected int, address duck.Addressable, id, token string) {
	n.Helper()
	if status, err := n.environment.postEvent(address, id, token); status != expected {
		n.Fatalf("%s returned %d for %s, expected %d (%v)", address.URL, status, id, expected, err)
	}
}

func (n *tenant) sendEvents(topic resource, ids ...string) {
	n.Helper()
	address := n.waitForAddress(topic)
	for _, id := range ids {
		n.assertResponse(http.StatusAccepted, address, id, "")
	}
}

// runCommand runs a command with a kubeconfig, and returns all that it prints.
func (n *tenant) runCommand(kubeconfig string, args ...string) (string, error) {
	cmd := exec.CommandContext(newStepContext(n.T), n.environment.binary, append(args, "--kube")...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig}
	output, err := cmd.CombinedOutput()
	return string(bytes.TrimSpace(output)), err
}

// assertCommandOutput runs a command as the administrator, and checks that its output contains expected.
func (n *tenant) assertCommandOutput(expected string, args ...string) {
	n.Helper()
	if output, err := n.runCommand(n.environment.Kubeconfig, args...); err != nil || !strings.Contains(strings.ToLower(output), strings.ToLower(expected)) {
		n.Fatalf("backstop %v (%v) does not print %q:\n%s", args, err, expected, output)
	}
}
