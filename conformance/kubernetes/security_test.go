package kubernetes_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"

	authentication "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	"knative.dev/eventing/pkg/auth"
	duck "knative.dev/pkg/apis/duck/v1"
)

// waitForResponse waits until an address responds with expected, for a change that no status shows.
func (n *tenant) waitForResponse(expected int, address duck.Addressable, token string) {
	n.Helper()
	waitUntil(n.T, func() error {
		if status, err := n.environment.postEvent(address, "probe", token); status != expected {
			return fmt.Errorf("%s returned %d (%w), expected %d", address.URL, status, err, expected)
		}
		return nil
	})
}

func getKind(r resource) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

func TestOIDCAndEventPolicy(t *testing.T) {
	e := getSharedEnvironment(t, memory)
	operator := e.newTenant(t)
	policy := resource{APIVersion: "eventing.knative.dev/v1alpha1", Kind: "EventPolicy"}
	operator.assertRejected(operator.withName(policy, "early"), "authentication-oidc is disabled")
	requireNoError(t, e.install(newStepContext(t), "oidc"))
	operator.setFeature("authentication-oidc", "enabled")

	for _, template := range []resource{operator.newBroker(memory, ""), operator.newGenericChannel(memory, "")} {
		t.Run(template.Kind, func(t *testing.T) {
			n, other := e.newTenant(t), e.newTenant(t)
			topic, next, sub := n.withName(template, "events"), n.newBroker(memory, "next"), n.startSink(http.StatusAccepted)
			child := topic.Subscriber("s", fields{"uri": sub.URL, "audience": "the-subscriber"})
			forward := topic.Subscriber("forward", fields{"ref": buildReference(next)}).WithDelivery(fields{"retry": 0})
			last := n.startSink(http.StatusAccepted)
			n.applyAndWait(topic, next, child, forward, next.Subscriber("last", last.getDestination()))
			stored := topic
			if topic.Kind == "Channel" {
				stored = n.withName(memory.channel, "events")
			}
			audience := auth.GetAudienceDirect(getKind(stored), n.namespace, "events")
			n.waitForField(topic, "status.address.audience", audience)
			n.waitForConditions(stored, "Ready=True")
			address, local, foreign := n.waitForAddress(topic), n.createToken("local", audience), other.createToken("foreign", audience)

			n.assertResponse(http.StatusUnauthorized, address, "anonymous", "")
			n.assertResponse(http.StatusUnauthorized, address, "garbled", local[:len(local)-4]+"AAAA")
			n.assertResponse(http.StatusUnauthorized, address, "misdirected", n.createToken("local", "another-audience"))
			n.assertResponse(http.StatusForbidden, address, "foreign", foreign)
			n.assertResponse(http.StatusAccepted, address, "local", local)

			// Destinations with an audience get a token of the subscription's own account.
			account := auth.GetOIDCServiceAccountNameForResource(getKind(child), metav1.ObjectMeta{Name: "s"})
			n.waitForField(child, "status.auth.serviceAccountName", account)
			sent := strings.TrimPrefix(sub.waitForRequests("local", 1)[0].Get("Authorization"), "Bearer ")
			review, err := e.Kube.AuthenticationV1().TokenReviews().Create(t.Context(), &authentication.TokenReview{
				Spec: authentication.TokenReviewSpec{Token: sent, Audiences: []string{"the-subscriber"}},
			}, metav1.CreateOptions{})
			requireNoError(t, err)
			if review.Status.User.Username != "system:serviceaccount:"+n.namespace+":"+account {
				t.Errorf("the subscriber got a token of %+v", review.Status)
			}
			if header := last.waitForRequests("local", 1)[0].Get("Authorization"); header != "" {
				t.Error("a destination with no audience got a token")
			}

			allow := n.withName(policy, "allow").With(fields{
				"to": []fields{{"ref": buildReference(topic)}}, "from": []fields{{"sub": "system:serviceaccount:" + other.namespace + ":*"}},
				"filters": []fields{{"prefix": fields{"type": "allowed"}}},
			})
			onward := n.withName(policy, "onward").With(fields{"to": []fields{{"ref": buildReference(next)}}, "from": []fields{{"ref": buildReference(forward)}}})
			n.assertRejected(allow.With(fields{"from": []fields{{"sub": "a*b"}}}), "spec.from[0].sub")
			n.applyAndWait(allow, onward)
			for r, name := range map[*resource]string{&stored: "allow", &next: "onward"} {
				n.waitForField(*r, "status.policies.name", name)
				n.waitForConditions(*r, "Ready=True")
			}
			n.assertResponse(http.StatusForbidden, address, "allowed-not-local", local)
			n.assertResponse(http.StatusForbidden, address, "filtered", foreign)
			n.assertResponse(http.StatusAccepted, address, "allowed", foreign)
			last.waitForRequests("allowed", 1)

			// A policy that cannot be resolved allows nothing, and the default does not return.
			n.apply(allow.With(fields{"from": []fields{{"ref": buildReference(n.withName(forward, "missing"))}}, "filters": nil}))
			n.waitForConditions(topic, "EventPoliciesReady=False", "Ready=False")
			n.waitForConditions(stored, "DispatcherReady=True")
			n.assertResponse(http.StatusForbidden, address, "unresolved", local)
			n.assertResponse(http.StatusForbidden, address, "allowed-unresolved", foreign)
			for _, id := range []string{"anonymous", "garbled", "misdirected", "foreign", "allowed-not-local", "filtered", "unresolved", "allowed-unresolved"} {
				if len(sub.listRequests(id)) > 0 {
					t.Errorf("the rejected event %s was delivered", id)
				}
			}

			requireNoError(t, e.deleteAndWait(newStepContext(t), allow))
			n.waitForResponse(http.StatusAccepted, address, local)
			n.setFeature("default-authorization-mode", "deny-all")
			n.waitForResponse(http.StatusForbidden, address, local)
		})
	}
}

func generateCertificate(t *testing.T, host string) (certificate, key []byte) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	requireNoError(t, err)
	return certificate, key
}

func TestTransportEncryption(t *testing.T) {
	e := getSharedEnvironment(t, memory)
	n := e.newTenant(t)
	sub := n.startSink(http.StatusAccepted)
	broker, channel := n.newBroker(memory, "b"), n.withName(memory.channel, "c")
	onward := broker.Subscriber("onward", fields{"ref": buildReference(channel)})
	n.applyAndWait(broker, channel, onward, channel.Subscriber("s", sub.getDestination()))
	plain := n.waitForAddress(broker)

	// With no certificate, strict serves nothing at all.
	n.setFeature("transport-encryption", "strict")
	if o := n.waitForConditions(broker, "Addressable=False", "DispatcherReady=True", "Ready=False"); o.Status.Address != nil {
		t.Errorf("the Broker has the address %s", o.Status.Address.URL)
	}
	n.waitForConditions(channel, "Addressable=False")
	n.assertResponse(http.StatusForbidden, plain, "plain", "")

	installCertificate := func() duck.Addressable {
		certificate, key := generateCertificate(t, memory.getDeploymentName("dispatcher")+"."+systemNamespace+".svc.cluster.local")
		encode := base64.StdEncoding.EncodeToString
		secret := map[string]string{"tls.crt": encode(certificate), "tls.key": encode(key), "ca.crt": encode(certificate)}
		n.apply(resource{APIVersion: "v1", Kind: "Secret", Data: secret}.Named(systemNamespace, "backstop-inmemory-server-tls"))
		n.waitForField(broker, "status.address.CACerts", string(certificate))
		return *n.waitForConditions(broker, "Ready=True").Status.Address
	}
	secure := installCertificate()
	if secure.URL.Scheme != "https" || secure.CACerts == nil {
		t.Fatalf("the Broker has the address %+v", secure)
	}
	n.waitForField(onward, "status.subscriberUri", n.waitForAddress(channel).URL.String())
	n.waitForConditions(onward, "Ready=True")
	n.assertResponse(http.StatusAccepted, secure, "secure", "")
	n.assertResponse(http.StatusForbidden, plain, "plain", "")
	sub.waitForRequests("secure", 1) // through the channel's https address
	sub.assertRequestCount("plain", 0)

	// A rotation needs no restart.
	secure = installCertificate()
	n.assertResponse(http.StatusAccepted, secure, "rotated", "")

	n.setFeature("transport-encryption", "permissive")
	n.waitForField(broker, "status.address.name", "http")
	n.waitForField(broker, "status.addresses.name", "https")
	n.waitForConditions(broker, "Ready=True")
	n.assertResponse(http.StatusAccepted, plain, "either", "")
	n.assertResponse(http.StatusAccepted, secure, "either", "")
}

func TestTrustBundles(t *testing.T) {
	n := getSharedEnvironment(t, memory).newTenant(t)
	certificate, key := generateCertificate(t, "127.0.0.1")
	pair, err := tls.X509KeyPair(certificate, key)
	requireNoError(t, err)
	sub := n.newUnstartedSink(http.StatusAccepted)
	sub.TLS, sub.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	sub.StartTLS()
	broker := n.newBroker(memory, "b")
	n.applyAndWait(broker, broker.Subscriber("t", sub.getDestination()).WithDelivery(fields{"retry": 1000, "backoffMax": "PT0.2S"}))
	n.sendEvents(broker, "e")
	sub.assertRequestCount("e", 0)
	bundle := resource{APIVersion: "v1", Kind: "ConfigMap", Data: map[string]string{"ca.crt": string(certificate)}}.Named(systemNamespace, n.namespace)
	n.apply(bundle)
	requireNoError(t, n.patch(bundle, `{"metadata": {"labels": {"networking.knative.dev/trust-bundle": "true"}}}`))
	sub.waitForRequests("e", 1)
}
