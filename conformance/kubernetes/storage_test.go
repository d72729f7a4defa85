package kubernetes_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// listStoredNames lists the streams, consumers, topics and groups whose names contain text.
func (e *environment) listStoredNames(t *testing.T, b backend, text string) (names []string) {
	t.Helper()
	if b.name == kafka.name {
		requireNoError(t, e.kafka.Admin(func(admin sarama.ClusterAdmin) error {
			topics, err1 := admin.ListTopics()
			groups, err2 := admin.ListConsumerGroups()
			names = slices.AppendSeq(slices.Collect(maps.Keys(topics)), maps.Keys(groups))
			return errors.Join(err1, err2)
		}))
	} else {
		js, err := e.nats.Connect()
		requireNoError(t, err)
		defer js.Conn().Close()
		for name := range js.StreamNames(t.Context()).Name() {
			stream, err := js.Stream(t.Context(), name)
			names = append(names, name)
			if err == nil {
				for consumer := range stream.ConsumerNames(t.Context()).Name() {
					names = append(names, consumer)
				}
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, text) })
}

func (n *tenant) waitForStoredNames(b backend, text string, expected ...string) {
	n.Helper()
	waitUntil(n.T, func() error {
		if got := n.environment.listStoredNames(n.T, b, text); !slices.Equal(got, expected) {
			return fmt.Errorf("the server has %v, expected %v", got, expected)
		}
		return nil
	})
}

func TestFinalizersRemoveWhatWasCreated(t *testing.T) {
	for _, b := range []backend{jetStream, kafka} {
		forEachTopic(t, getSharedEnvironment(t, b), b, func(n *tenant, topic resource) {
			sub := n.startSink(http.StatusAccepted)
			child := topic.Subscriber("s", sub.getDestination())
			n.applyAndWait(topic, child)
			if len(n.environment.listStoredNames(n.T, b, n.namespace)) == 0 {
				n.Fatal("nothing is stored under the namespace's name")
			}

			// A new subscription of the same name gets no backlog, so the cursor was deleted.
			n.applyAndWait(child.WithDelivery(fields{"enabled": false}))
			n.sendEvents(topic, "pending")
			requireNoError(n.T, n.environment.deleteAndWait(newStepContext(n.T), child))
			n.applyAndWait(child)
			n.sendEvents(topic, "new")
			sub.waitForRequests("new", 1)
			sub.assertRequestCount("pending", 0)

			requireNoError(n.T, n.environment.deleteAndWait(newStepContext(n.T), topic, child))
			n.waitForStoredNames(b, n.namespace)
		})
	}
}

func TestExternalTopicIsNotDeleted(t *testing.T) {
	e := getSharedEnvironment(t, kafka)
	n := e.newTenant(t)
	externalTopic, sub := "own-"+n.namespace, n.startSink(http.StatusAccepted)
	requireNoError(t, e.kafka.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.CreateTopic(externalTopic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false)
	}))
	// Deleting the namespace removes the ConfigMap before the Broker is finalized.
	config := n.withName(resource{APIVersion: "v1", Kind: "ConfigMap", Data: map[string]string{"bootstrap.servers": e.kafka.Brokers}}, "kafka")
	broker := n.newBroker(kafka, "b").With(fields{"config": buildReference(config)}).Annotated("kafka.eventing.knative.dev/external.topic", externalTopic)
	n.apply(config)
	n.applyAndWait(broker, broker.Subscriber("t", sub.getDestination()))
	n.sendEvents(broker, "e")
	sub.waitForRequests("e", 1)
	requireNoError(t, e.deleteAndWait(newStepContext(t), config))
	n.waitForConditions(broker, "ConfigParsed=False")
	requireNoError(t, e.Kube.CoreV1().Namespaces().Delete(t.Context(), n.namespace, metav1.DeleteOptions{}))
	waitUntil(t, func() error { return e.checkAbsent(t.Context(), broker) })
	n.waitForStoredNames(kafka, n.namespace, externalTopic)
}

func TestAnotherNamespacesSecretIsRejected(t *testing.T) {
	e := getSharedEnvironment(t, kafka)
	requester, owner := e.newTenant(t), e.newTenant(t)
	data := map[string]string{"bootstrap.servers": e.kafka.Brokers, "auth.secret.ref.name": "credentials", "auth.secret.ref.namespace": owner.namespace}
	owner.apply(owner.withName(resource{APIVersion: "v1", Kind: "Secret", Data: map[string]string{"protocol": "UExBSU5URVhU"}}, "credentials")) // PLAINTEXT
	for _, configOwner := range []*tenant{requester, owner} {
		config := configOwner.withName(resource{APIVersion: "v1", Kind: "ConfigMap", Data: data}, "kafka")
		configOwner.apply(config)
		ref := buildReference(config)
		ref["namespace"] = configOwner.namespace
		broker := requester.newBroker(kafka, "by-"+configOwner.namespace).With(fields{"config": ref})
		requester.apply(broker)
		o := requester.waitForConditions(broker, "ConfigParsed=False", "Ready=False")
		if c := o.Status.GetCondition("ConfigParsed"); !strings.Contains(c.Message, "another namespace") {
			t.Errorf("the Broker's ConfigParsed message is %q", c.Message)
		}
	}
	owner.applyAndWait(owner.newBroker(kafka, "b").With(fields{"config": fields{"apiVersion": "v1", "kind": "ConfigMap", "name": "kafka"}}))

	named := resource{APIVersion: "v1", Kind: "ConfigMap", Data: data}.Named(systemNamespace, "for-"+requester.namespace)
	ref := buildReference(named)
	ref["namespace"] = systemNamespace
	requester.apply(named)
	requester.applyAndWait(requester.newBroker(kafka, "allowed").With(fields{"config": ref}))
}
