package kubernetes_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	authentication "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// createToken creates a ServiceAccount, and returns its token for the audiences.
func (n *tenant) createToken(account string, audiences ...string) string {
	n.Helper()
	n.apply(n.withName(resource{APIVersion: "v1", Kind: "ServiceAccount"}, account))
	request := &authentication.TokenRequest{Spec: authentication.TokenRequestSpec{Audiences: audiences}}
	response, err := n.environment.Kube.CoreV1().ServiceAccounts(n.namespace).CreateToken(n.Context(), account, request, metav1.CreateOptions{})
	requireNoError(n.T, err)
	return response.Status.Token
}

func TestCommandsWorkThroughKubeconfig(t *testing.T) {
	e := getSharedEnvironment(t, memory, jetStream)
	n := e.newTenant(t)
	sub := n.startSink(http.StatusBadRequest)
	broker, channel := n.newBroker(jetStream, "b"), n.withName(memory.channel, "c")
	trigger, name := broker.Subscriber("billing", sub.getDestination()), n.namespace+"/billing"
	n.applyAndWait(broker, trigger, channel, channel.Subscriber("audit", unreachableDestination))
	n.assertCommandOutput("billing", "get")
	n.assertCommandOutput("audit", "get")

	n.sendEvents(broker, "refused")
	waitUntil(t, func() error {
		if output, err := n.runCommand(e.Kubeconfig, "dead", "list", name, "-o", "json"); err != nil || !strings.Contains(output, `"refused"`) {
			return fmt.Errorf("dead list (%w) prints %s", err, output)
		}
		return nil
	})
	sub.status.Store(http.StatusAccepted)
	n.assertCommandOutput("", "dead", "redrive", name, "--all")
	sub.waitForRequests("refused", 2)

	n.assertCommandOutput("paused", "pause", name)
	n.waitForConditions(trigger, "Enabled=False:Paused")
	n.sendEvents(broker, "paused")
	sub.assertRequestCount("paused", 0)
	n.assertCommandOutput("", "resume", name)
	sub.waitForRequests("paused", 1)
	n.assertCommandOutput("", "replay", name, "--from", "earliest")
	sub.waitForRequests("paused", 2)
	n.waitForHistory(trigger, "enabled=false", "enabled=true", "start=earliest")

	unprivilegedKubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	requireNoError(t, e.WriteKubeconfig(unprivilegedKubeconfig, n.createToken("outsider")))
	if output, err := n.runCommand(unprivilegedKubeconfig, "pause", name); err == nil || !strings.Contains(output, "forbidden") {
		t.Errorf("a user with no permissions got (%v) %s", err, output)
	}
	for _, port := range []string{"status", "metrics"} {
		response, err := http.Get("http://" + e.Pods(jetStream.getDeploymentName("dispatcher"))[0].Address(port) + "/api/v1/names")
		requireNoError(t, err)
		response.Body.Close()
		if response.StatusCode == http.StatusOK {
			t.Errorf("the %s port serves the admin API", port)
		}
	}
}
