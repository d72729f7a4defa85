package kubernetes_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"backstop.dev/conformance/rig/kube"
)

// startStockKnative returns a cluster of its own, in which Knative Eventing's core runs.
func startStockKnative(t *testing.T) *environment {
	knative, err := kube.BuildKnative(t.Context())
	requireNoError(t, err)
	e, err := newEnvironment(newStepContext(t))
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, e.close()) })
	core := filepath.Join(knative.Source, "config", "core")
	_, err = e.Kubectl(newStepContext(t), "apply", "--server-side", "-f", filepath.Join(core, "100-namespace.yaml"), "-f", filepath.Join(core, "resources"))
	requireNoError(t, err)
	_, err = e.Kubectl(newStepContext(t), "apply", "--server-side", "-R", "-f", core, "-f", filepath.Join(knative.Source, "third_party", "eventing-integrations-latest"))
	requireNoError(t, err)
	_, err = e.Run(newStepContext(t), systemNamespace, "eventing-webhook", kube.PodOptions{Program: filepath.Join(knative.Programs, "webhook")})
	requireNoError(t, err)
	_, err = e.Run(newStepContext(t), systemNamespace, "eventing-controller", kube.PodOptions{Program: filepath.Join(knative.Programs, "controller"), NoProbes: true})
	requireNoError(t, err)
	return e
}

func TestBesideStockKnative(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	e := startStockKnative(t)
	t.Run("inmemory", func(t *testing.T) { testBesideStockKnative(t, e, memory) })
	t.Run("natsjetstream", func(t *testing.T) { testBesideStockKnative(t, e, jetStream) })
	t.Run("delivery continues while the API server is down", func(t *testing.T) {
		e.installBackends(t, jetStream)
		// The stock controller panics on a Trigger whose deletion it has missed, and this test does not need it.
		requireNoError(t, e.Pods("eventing-controller")[0].Kill(newStepContext(t)))
		testAPIServerOutage(t, e, jetStream)
	})
}

func testBesideStockKnative(t *testing.T, e *environment, b backend) {
	e.installBackends(t, b)
	n := e.newTenant(t)
	broker, channel := n.newBroker(b, "b"), n.newGenericChannel(b, "c").Annotated(annotationPrefix+"backoffMax", shortBackoffMax)

	// The stock webhook validates the spec, and Backstop's validates the annotations.
	waitUntil(t, func() error {
		return n.checkRejected(broker.Subscriber("t", unreachableDestination).WithDelivery(fields{"backoffMax": "PT1S"}), "webhook.eventing.knative.dev")
	})
	for _, r := range []resource{broker, channel, broker.Subscriber("t", unreachableDestination), channel.Subscriber("s", unreachableDestination)} {
		n.assertRejected(r.Annotated(annotationPrefix+"backoffMax", "10m"), annotationPrefix+"backoffMax")
	}

	all := []resource{broker, channel, n.withName(b.channel, "c")}
	for _, topic := range all[:2] {
		failing, pausedSink := n.startSink(http.StatusInternalServerError), n.startSink(http.StatusAccepted)
		capped := topic.Subscriber("capped", failing.getDestination()).WithDelivery(hourlyRetryPolicy)
		if topic.Kind == "Broker" {
			capped = capped.Annotated(annotationPrefix+"backoffMax", shortBackoffMax) // the Subscription inherits its Channel's
		}
		running := topic.Subscriber("paused", pausedSink.getDestination())
		all = append(all, capped, running)
		n.applyAndWait(topic, capped, running.Annotated(annotationPrefix+"enabled", "false"))
		n.waitForHistory(running, "enabled=false")
		n.waitForKubernetesEvent(running, "Paused")
		n.assertCommandOutput("paused", "get", strings.ToLower(running.Kind)+"/"+n.namespace+"/paused")
		if topic.Kind == "Broker" {
			n.waitForConditions(running, "Enabled=False", "Ready=False")
		}
		n.sendEvents(topic, "e")
		failing.assertCappedRetries("e")
		pausedSink.assertRequestCount("e", 0)

		n.apply(running)
		pausedSink.waitForRequests("e", 1)
		n.apply(running.Annotated(annotationPrefix+"startPosition", "earliest"))
		pausedSink.waitForRequests("e", 2)
		n.waitForHistory(running, "enabled=false", "enabled=true", "start=earliest")
		if start, kept := n.waitForConditions(running, "Ready=True").Annotations[annotationPrefix+"startPosition"]; kept {
			t.Errorf("the startPosition %s was not removed", start)
		}
	}
	n.assertNoFurtherWrites(all)
}

func (n *tenant) waitForKubernetesEvent(r resource, reason string) {
	n.Helper()
	selector := fmt.Sprintf("involvedObject.kind=%s,involvedObject.name=%s,reason=%s", r.Kind, r.Metadata.Name, reason)
	waitUntil(n.T, func() error {
		events, err := n.environment.Kube.CoreV1().Events(n.namespace).List(n.Context(), metav1.ListOptions{FieldSelector: selector})
		if err == nil && len(events.Items) == 0 {
			err = errors.New("there is no Event with " + selector)
		}
		return err
	})
}

// assertNoFurtherWrites adds a label to each resource, so that every controller reconciles
// it again, and checks that none of them then writes anything.
func (n *tenant) assertNoFurtherWrites(resources []resource) {
	n.Helper()
	getVersions := func() map[string]string {
		all := map[string]string{}
		for _, r := range resources {
			all[r.String()] = n.waitForConditions(r, "Ready=True").ResourceVersion
		}
		return all
	}
	waitUntil(n.T, func() error {
		before := getVersions()
		time.Sleep(time.Second)
		if !maps.Equal(before, getVersions()) {
			return errors.New("the resources are still being written")
		}
		return nil
	})
	labelledVersions := map[string]string{}
	for _, r := range resources {
		u, err := n.environment.getClient(r).Patch(n.Context(), r.Metadata.Name, types.MergePatchType, []byte(`{"metadata": {"labels": {"reconcile": "once"}}}`), metav1.PatchOptions{})
		requireNoError(n.T, err)
		labelledVersions[r.String()] = u.GetResourceVersion()
	}
	time.Sleep(3 * time.Second)
	if diff := cmp.Diff(labelledVersions, getVersions()); diff != "" {
		n.Errorf("resources were written with nothing to change:\n%s", diff)
	}
}
