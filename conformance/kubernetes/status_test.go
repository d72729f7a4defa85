package kubernetes_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func buildService(namespace, name string) resource {
	spec := fields{"clusterIP": "None", "ports": []fields{{"port": 80}}}
	return resource{APIVersion: "v1", Kind: "Service", Spec: spec}.Named(namespace, name)
}

// forEachBackend runs a test on all backends at once. It mostly waits, so it does
// not follow the number of processors as t.Parallel does.
func forEachBackend(t *testing.T, test func(*testing.T, *environment, backend)) {
	// All are installed first: each one's webhook also checks the others' annotations.
	all := []backend{memory, jetStream, kafka}
	e := getSharedEnvironment(t, all...)
	var running sync.WaitGroup
	for _, b := range all {
		running.Go(func() { t.Run(b.name, func(t *testing.T) { test(t, e, b) }) })
	}
	running.Wait()
}

// forEachBackendAndTopic runs a test on every backend's channel and Broker.
func forEachBackendAndTopic(t *testing.T, test func(n *tenant, topic resource)) {
	forEachBackend(t, func(t *testing.T, e *environment, b backend) { forEachTopic(t, e, b, test) })
}

// getResolvedPath returns the path of a resolved destination in the status of topic's child.
func getResolvedPath(topic resource, field string) string {
	if topic.Kind == "Broker" {
		return "status." + field
	}
	return "status.physicalSubscription." + field
}

func TestStatusReportsNotReadyReason(t *testing.T) {
	forEachBackendAndTopic(t, func(n *tenant, topic resource) {
		target, deadLetterSink := buildService(n.namespace, "target"), buildService(n.namespace, "dead-letters")
		sub := n.startSink(http.StatusAccepted)
		n.environment.Serve(n.namespace, target.Metadata.Name, sub.Listener.Addr().String())
		child := topic.Subscriber("s", fields{"ref": buildReference(target), "uri": "/orders"})
		n.apply(child)
		n.waitForConditions(child, map[bool]string{true: "Ready=False:BrokerDoesNotExist", false: "Ready=False:ChannelDoesNotExist"}[topic.Kind == "Broker"])

		topic = topic.WithDelivery(fields{"retry": 1, "deadLetterSink": fields{"ref": buildReference(deadLetterSink)}})
		n.apply(topic)
		n.waitForConditions(topic, "Ready=False:DeadLetterSinkResolveFailed")
		n.waitForConditions(child, "Ready=False")
		n.apply(deadLetterSink)
		host := func(r resource) string { return "http://" + r.Metadata.Name + "." + n.namespace + ".svc.cluster.local" }
		if o := n.waitForConditions(topic, "Ready=True"); o.getField("status.deadLetterSinkUri") != host(deadLetterSink) || o.getField("status.address.url") == "" {
			n.Errorf("it is Ready with the status %s", o.getField("status"))
		}
		n.waitForConditions(child, "Ready=False:SubscriberResolveFailed")
		n.waitForField(child, getResolvedPath(topic, "subscriberUri"), "")

		n.apply(target)
		o := n.waitForConditions(child, "Ready=True")
		if o.getField(getResolvedPath(topic, "subscriberUri")) != host(target)+"/orders" || o.getField(getResolvedPath(topic, "deadLetterSinkUri")) != host(deadLetterSink) {
			n.Errorf("it is Ready with the status %s", o.getField("status"))
		}
		n.sendEvents(topic, "first")
		sub.waitForRequests("first", 1)
		if topic.Kind != "Broker" {
			n.waitForField(topic, "spec.subscribers.delivery.deadLetterSink.uri", host(deadLetterSink))
			n.waitForField(topic, "status.subscribers.ready", "True")
		}

		requireNoError(n.T, n.environment.deleteAndWait(newStepContext(n.T), target))
		n.waitForConditions(child, "Ready=False:SubscriberResolveFailed")
		n.waitForField(child, getResolvedPath(topic, "subscriberUri"), "")
		requireNoError(n.T, n.environment.deleteAndWait(newStepContext(n.T), topic))
		n.waitForConditions(child, map[bool]string{true: "Ready=False:BrokerDoesNotExist", false: "Ready=False:ChannelDoesNotExist"}[topic.Kind == "Broker"])
		n.waitForField(child, "metadata.finalizers", "")
	})
}

func (n *tenant) waitForHistory(r resource, expected ...string) {
	n.Helper()
	n.waitForObject(r, func(o object) error {
		var entries []struct {
			Timestamp      metav1.Time
			Type, Position string
			Value          *bool
		}
		var got []string
		err := json.Unmarshal([]byte(o.Annotations["messaging.knative.dev/control-history"]), &entries)
		for _, e := range entries {
			if e.Value != nil {
				e.Position = fmt.Sprint(*e.Value)
			}
			got = append(got, e.Type+"="+e.Position)
		}
		if !slices.Equal(got, expected) {
			return errors.Join(fmt.Errorf("the history is %v, expected %v", got, expected), err)
		}
		return nil
	})
}

func TestPauseAndReplay(t *testing.T) {
	forEachBackendAndTopic(t, func(n *tenant, topic resource) {
		sub := n.startSink(http.StatusAccepted)
		child := topic.Subscriber("s", sub.getDestination())
		n.applyAndWait(topic, child)
		n.sendEvents(topic, "old")
		sub.waitForRequests("old", 1)

		n.apply(child.WithDelivery(fields{"enabled": false}))
		n.waitForConditions(child, "Enabled=False:Paused", "Ready=False:Paused")
		n.sendEvents(topic, "paused")
		sub.assertRequestCount("paused", 0)
		n.apply(child)
		n.waitForConditions(child, "Enabled=True", "Ready=True")
		sub.waitForRequests("paused", 1)
		n.waitForHistory(child, "enabled=false", "enabled=true")

		replay := child.WithDelivery(fields{"startPosition": "earliest"})
		n.apply(replay)
		sub.waitForRequests("old", 2)
		n.waitForField(child, "spec.delivery.startPosition", "")
		n.waitForHistory(child, "enabled=false", "enabled=true", "start=earliest")
		n.waitForConditions(child, "Ready=True")

		// A GitOps tool would restore the removed field.
		n.apply(replay)
		n.waitForConditions(child, "StartPositionApplied=False:AlreadyApplied", "Ready=True")
		sub.assertRequestCount("old", 2)
		n.waitForField(child, "spec.delivery.startPosition", "earliest")

		n.apply(child.WithDelivery(fields{"startPosition": "latest", "endPosition": "earliest"}))
		n.waitForConditions(child, "Ready=False:PositionsRefused")
		n.waitForField(child, "spec.delivery.startPosition", "latest")
	})
}

func TestEveryFieldReachesSubscribers(t *testing.T) {
	n := getSharedEnvironment(t, memory).newTenant(t)
	channel := n.newGenericChannel(memory, "c").Annotated(annotationPrefix+"ttl", "PT1H")
	delivery := fields{
		"retry": 3, "backoffPolicy": "linear", "backoffDelay": "PT1S", "timeout": "PT2S", "retryAfterMax": "PT3S", "format": "json",
		"backoffMax": "PT4S", "backoffJitter": 5, "enabled": false, "endPosition": "latest", "maxBatchSize": 6, "maxBatchWait": "PT7S",
		"order": "keyed", "maxConcurrency": 8, "rateLimit": 9.5,
	}
	subscription := channel.Subscriber("s", unreachableDestination).WithDelivery(delivery)
	n.applyAndWait(channel, subscription)
	backing := n.withName(memory.channel, "c")
	n.waitForField(backing, "spec.subscribers.delivery.ttl", "PT1H")
	for name, value := range delivery {
		n.waitForField(backing, "spec.subscribers.delivery."+name, fmt.Sprint(value))
	}
	requireNoError(t, n.environment.deleteAndWait(newStepContext(t), subscription))
	n.waitForField(backing, "spec.subscribers.uid", "")

	// The garbage collector finds a new kind within half a minute.
	requireNoError(t, n.environment.deleteAndWait(newStepContext(t), channel))
	waitUntil(t, func() error { return n.environment.checkAbsent(t.Context(), backing) })
	waitUntil(t, func() error { return n.environment.checkAbsent(t.Context(), buildService(n.namespace, "c-kn-channel")) })
}

func TestDefaultsFollowWhatIsInstalled(t *testing.T) {
	e := getSharedEnvironment(t, memory, jetStream)
	n := e.newTenant(t)
	sub := n.startSink(http.StatusAccepted)
	plain := resource{APIVersion: "eventing.knative.dev/v1", Kind: "Broker"}
	first := n.withName(plain, "first")
	channel := n.withName(resource{APIVersion: "messaging.knative.dev/v1", Kind: "Channel"}, "c")
	n.applyAndWait(first, channel, first.Subscriber("t", sub.getDestination()))
	if o := n.waitForField(first, "metadata.finalizers", "[backstop.dev/natsjetstream]"); o.Annotations["eventing.knative.dev/broker.class"] != "MTChannelBasedBroker" {
		t.Errorf("the Broker has the annotations %v", o.Annotations)
	}
	n.waitForField(channel, "status.channel.kind", "NatsJetStreamChannel")

	// A new default applies to new Brokers, and leaves the stored one with its events.
	template := "{apiVersion: messaging.knative.dev/v1, kind: InMemoryChannel}"
	n.apply(resource{APIVersion: "v1", Kind: "ConfigMap", Data: map[string]string{"channel-template-spec": template}}.Named(systemNamespace, "config-br-default-channel"))
	for i := 0; ; i++ {
		second := n.withName(plain, fmt.Sprint("second-", i))
		n.applyAndWait(second)
		if slices.Contains(n.waitForConditions(second).Finalizers, "backstop.dev/inmemory") {
			break
		} else if i == 50 {
			t.Fatal("the new default does not take effect")
		}
	}
	n.applyAndWait(first)
	n.sendEvents(first, "e")
	sub.waitForRequests("e", 1)
	if url := n.waitForAddress(first).URL.String(); !strings.Contains(url, "natsjetstream") {
		t.Errorf("the Broker has moved to %s", url)
	}

	foreign := n.withName(channel, "foreign").With(fields{"channelTemplate": fields{"apiVersion": "example.com/v1", "kind": "OtherChannel"}})
	n.apply(foreign)
	n.waitForConditions(foreign, "Ready=False:ChannelFailure")
}

func TestTriggerWaitsForItsDependency(t *testing.T) {
	n := getSharedEnvironment(t, memory).newTenant(t)
	broker, dependency := n.newBroker(memory, "b"), n.newBroker(memory, "dependency")
	ref, _ := json.Marshal(buildReference(dependency))
	trigger := broker.Subscriber("t", unreachableDestination).Annotated("knative.dev/dependency", string(ref))
	n.apply(broker, trigger)
	n.waitForConditions(trigger, "DependencyReady=False", "SubscriptionReady=True", "Ready=False")
	n.applyAndWait(dependency)
	requireNoError(t, n.patch(trigger, `{"metadata": {"labels": {"reconcile": "again"}}}`))
	n.waitForConditions(trigger, "Ready=True")
}
