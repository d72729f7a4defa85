package kubernetes_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/logging"
	certificates "knative.dev/pkg/webhook/certificates/resources"
)

var unreachableDestination = fields{"uri": "http://127.0.0.1:9"}

func TestAdmissionRejectsByName(t *testing.T) {
	forEachTopic(t, getSharedEnvironment(t, memory), memory, func(n *tenant, topic resource) {
		child := topic.Subscriber("s", unreachableDestination)
		for _, r := range []resource{topic, child, n.newGenericChannel(memory, "generic")} {
			for _, bad := range []string{"PT0S", "-PT1S", "10m"} {
				n.assertRejected(r.WithDelivery(fields{"backoffMax": bad}), "spec.delivery.backoffMax")
				n.assertRejected(r.Annotated(annotationPrefix+"backoffMax", bad), annotationPrefix+"backoffMax")
			}
			n.assertRejected(r.WithDelivery(fields{"backofMax": "PT1S"}), "backofMax")
			n.assertRejected(r.With(fields{"surprise": true}), "surprise")
		}
		n.assertRejected(topic.WithDelivery(fields{"backoffMax": "10m"}), "admission webhook")
		n.assertRejected(child.With(fields{"subscriber": nil}), "spec.subscriber")
		n.assertRejected(child.With(fields{"subscriber": fields{"uri": "/relative"}}), "spec.subscriber.uri")
	})
}

func TestImmutableFields(t *testing.T) {
	n := getSharedEnvironment(t, memory).newTenant(t)
	broker, channel, generic := n.newBroker(memory, "b"), n.withName(memory.channel, "c"), n.newGenericChannel(memory, "g")
	trigger, subscription := broker.Subscriber("t", unreachableDestination), channel.Subscriber("s", unreachableDestination)
	n.applyAndWait(broker, channel, generic, trigger, subscription)

	n.assertRejected(n.newBroker(kafka, "b"), "immutable")
	n.assertRejected(broker.With(fields{"config": fields{"apiVersion": "v1", "kind": "ConfigMap", "name": "other"}}), "spec.config")
	n.assertRejected(n.newGenericChannel(kafka, "g"), "spec.channelTemplate")
	n.assertRejected(trigger.With(fields{"broker": "other"}), "spec.broker")
	n.assertRejected(subscription.With(fields{"channel": buildReference(generic)}), "spec.channel")
	crossNamespaceReference := buildReference(channel)
	crossNamespaceReference["namespace"] = systemNamespace
	n.assertRejected(n.withName(subscription, "new").With(fields{"channel": crossNamespaceReference}), "spec.channel.namespace")
	n.assertRejected(channel.With(fields{"subscribers": []fields{{"uid": "1", "subscriberUri": "http://127.0.0.1:9"}}}), "spec.subscribers")

	edited := fields{"subscriber": fields{"uri": "http://127.0.0.1:10"}}
	n.applyAndWait(trigger.With(edited), subscription.With(edited))
	n.waitForField(trigger, "status.subscriberUri", "http://127.0.0.1:10")
	n.waitForField(subscription, "status.physicalSubscription.subscriberUri", "http://127.0.0.1:10")
}

func TestFeatureGateCanBeDisabledAndEnabled(t *testing.T) {
	e := getSharedEnvironment(t, memory)
	n, limit := e.newTenant(t), fields{"backoffMax": shortBackoffMax}
	sinks := []*sink{n.startSink(http.StatusInternalServerError), n.startSink(http.StatusInternalServerError), n.startSink(http.StatusInternalServerError)}
	broker, channel := n.newBroker(memory, "b"), n.newGenericChannel(memory, "c").WithDelivery(hourlyRetryPolicy).WithDelivery(limit)
	stored := []resource{
		broker.Subscriber("field", sinks[0].getDestination()).WithDelivery(hourlyRetryPolicy).WithDelivery(limit),
		broker.Subscriber("annotated", sinks[1].getDestination()).WithDelivery(hourlyRetryPolicy).Annotated(annotationPrefix+"backoffMax", shortBackoffMax),
		channel.Subscriber("inherited", sinks[2].getDestination()),
	}
	n.applyAndWait(append(stored, broker, channel)...)

	n.setFeature("delivery-backoff-max", "disabled")
	for _, r := range []resource{stored[0], stored[1], channel, n.withName(memory.channel, "").WithDelivery(limit)} {
		waitUntil(t, func() error { return n.checkRejected(n.withName(r, "new"), "delivery-backoff-max is disabled") })
	}
	n.assertRejected(stored[2].WithDelivery(limit), "delivery-backoff-max is disabled")

	// The cap persists through an edit, and a dispatcher start with the gate disabled.
	requireNoError(t, e.scaleDispatchers(newStepContext(t), memory, 0))
	n.waitForConditions(broker, "Ready=False:DispatcherUnavailable")
	n.waitForConditions(stored[2], "Ready=False")
	requireNoError(t, e.scaleDispatchers(newStepContext(t), memory, 1))
	for _, r := range append(stored, channel) {
		n.applyAndWait(r.WithDelivery(fields{"maxConcurrency": 7}))
	}
	n.applyAndWait(broker)
	n.sendEvents(broker, "e")
	n.sendEvents(channel, "e")
	for _, sink := range sinks {
		sink.assertCappedRetries("e")
	}
	requireNoError(t, e.deleteAndWait(newStepContext(t), append(stored, broker, channel)...))

	features := resource{APIVersion: "v1", Kind: "ConfigMap"}.Named(systemNamespace, "config-features")
	if err := n.patch(features, `{"data": {"delivery-backoff-max": "off"}}`); err == nil {
		t.Error("the gate delivery-backoff-max accepted the invalid value off")
	}
	n.setFeature("delivery-backoff-max", "enabled")
	waitUntil(t, func() error { _, err := e.applyResource(t.Context(), stored[0], "All"); return err })
}

func TestInMemoryDispatcherIsLimitedToOneReplica(t *testing.T) {
	e := getSharedEnvironment(t, memory)
	waitUntil(t, func() error {
		_, err := e.Kubectl(t.Context(), "-n", systemNamespace, "scale", "deployment", memory.getDeploymentName("dispatcher"), "--replicas=2", "--dry-run=server")
		if err != nil && strings.Contains(err.Error(), "one replica") {
			return nil
		}
		return errors.Join(errors.New("a second replica was not rejected"), err)
	})
}

func TestWebhookRenewsItsCertificate(t *testing.T) {
	e := getSharedEnvironment(t, memory)
	n, secrets := e.newTenant(t), e.Kube.CoreV1().Secrets(systemNamespace)
	getServedCertificate := func() *x509.Certificate {
		conn, err := tls.Dial("tcp", e.Pods("backstop-core-webhook")[0].Address("https"), &tls.Config{InsecureSkipVerify: true})
		requireNoError(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0]
	}
	first := getServedCertificate()
	secret, err := secrets.Get(t.Context(), "backstop-core-webhook-certs", metav1.GetOptions{})
	requireNoError(t, err)
	key, expiring, _, err := certificates.CreateCerts(logging.WithLogger(t.Context(), zap.NewNop().Sugar()), "backstop-core-webhook", systemNamespace, time.Now().Add(time.Hour))
	requireNoError(t, err)
	secret.Data[certificates.ServerKey], secret.Data[certificates.ServerCert] = key, expiring
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	requireNoError(t, err)

	waitUntil(t, func() error {
		if now := getServedCertificate(); now.Equal(first) || time.Until(now.NotAfter) < 300*24*time.Hour {
			return fmt.Errorf("the webhook serves a certificate that expires at %v", now.NotAfter)
		}
		return nil
	})
	waitUntil(t, func() error {
		return n.checkRejected(n.newBroker(memory, "b").WithDelivery(fields{"retry": -1}), "spec.delivery.retry")
	})
}
