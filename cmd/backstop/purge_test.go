package main

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

func TestPurgeDeletesOnlyOrphans(t *testing.T) {
	t.Parallel()
	d := startDispatcher(t, formatBroker("lab")+formatTrigger("lab", "audit", "http://127.0.0.1:1"))
	d.parkEvents(3, "400", "t")
	d.waitForOutput("get billing", "3 parked")
	d.assertOutput("purge", "Nothing is stored")
	d.assertError("purge billing --yes", "nothing is stored for a removed resource")

	d.writeManifest("")
	d.waitForOutput("purge", "trigger/shop/billing +inmemory +broker/shop/orders")
	d.assertError("purge billing", "nothing was deleted")
	d.writeManifest(d.formatTrigger("shop", "billing"))
	d.waitForOutput("get billing", "3 parked")

	d.writeManifest("")
	d.waitForOutput("purge", "trigger/shop/billing")
	d.assertExit(0, "yes\n", "purge lab/orders", "(?s)trigger/lab/audit.*Delete the stored events of 2 resources")
	d.assertOutput("purge --all --yes", `Purged:\nNAME.*\ntrigger/shop/billing.*\n$`)
	d.writeManifest(d.formatTrigger("shop", "billing"))
	d.waitForOutput("get billing", "0 parked")
}

func TestPurgeAllDeletesFromTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	d := startDispatcher(t, formatDurableResources("lab"))
	d.waitForOutput("get audit", "State: +active")
	d.writeManifest("")
	d.waitForOutput("purge", "broker/lab/orders +natsjetstream")
	d.assertOutput("purge --all --yes", "(?s)Purged.*broker/lab/orders")
}

func TestPurgeAllRequiresSharedFlagOnAnExternalServer(t *testing.T) {
	t.Parallel()
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	nats.Start()
	t.Cleanup(nats.Shutdown)
	if !nats.ReadyForConnections(time.Minute) {
		t.Fatal("NATS does not start")
	}
	local := startDispatcher(t, "", "--nats-url", nats.ClientURL())
	other := startDispatcher(t, formatDurableResources("lab"), "--nats-url", nats.ClientURL())
	other.waitForOutput("get audit", "State: +active")

	local.assertOutput("purge", `(?s)broker/lab/orders +natsjetstream.*may be another dispatcher's`)
	local.assertError("purge --all --yes", "nothing was deleted.*--shared")
	local.assertOutput("purge", "trigger/lab/audit")

	other.writeManifest("")
	other.waitForOutput("purge", "broker/lab/orders +natsjetstream")
	other.assertOutput("purge lab/audit --yes", "Purged")
	other.assertOutput("purge --all --shared --yes", "(?s)Purged.*broker/lab/orders")
	local.waitForOutput("purge", "Nothing is stored")
}

func formatDurableResources(namespace string) string {
	return strings.Replace(formatBroker(namespace), "InMemory", "NatsJetStreamBroker", 1) + formatTrigger(namespace, "audit", "http://127.0.0.1:1")
}
