package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

var (
	embeddedBackend  = newJetStreamBackend("embedded", newEmbeddedStorage)
	jetStreamBackend = newJetStreamBackend("jetstream", startExternalStorage)
)

func newJetStreamBackend(name string, startStorage func(*testing.T, string) storage) backend {
	return backend{
		name: name, channel: serve.JetStreamChannel, broker: conformance.BrokerOfClass("NatsJetStreamBroker"),
		firstOffset: 1, hasExactFilterBacklog: true, startStorage: startStorage,
	}
}

// publishMalformed publishes on the subject that is documented for other producers.
func publishMalformed(t *testing.T, js jetstream.JetStream, channelName string) {
	defer js.Conn().Close()
	streams := js.StreamNames(t.Context())
	for name := range streams.Name() {
		if id, found := strings.CutPrefix(name, "BACKSTOP_"+namespace+"_"+channelName+"_"); found {
			_, err := js.Publish(t.Context(), "backstop."+id+".event._", []byte(malformedBody))
			requireNoError(t, err)
			return
		}
	}
	t.Fatalf("channel %s has no stream: %v", channelName, streams.Err())
}

// embeddedStorage is the dispatcher's data directory.
type embeddedStorage struct{ dataDirectory string }

func newEmbeddedStorage(_ *testing.T, dataDirectory string) storage {
	return embeddedStorage{dataDirectory}
}

func (embeddedStorage) getFlags() []string { return []string{"--nats-history", longWait.String()} }

func (s embeddedStorage) appendMalformed(t *testing.T, channelName string) {
	natsServer, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: s.dataDirectory})
	requireNoError(t, err)
	natsServer.Start()
	defer natsServer.WaitForShutdown()
	defer natsServer.Shutdown()
	connection, err := nats.Connect("", nats.InProcessServer(natsServer))
	requireNoError(t, err)
	js, err := jetstream.New(connection)
	requireNoError(t, err)
	publishMalformed(t, js, channelName)
}

func (s embeddedStorage) save(t *testing.T, directory string) {
	requireNoError(t, os.CopyFS(directory, os.DirFS(s.dataDirectory)))
}

func (s embeddedStorage) restore(t *testing.T, directory string) {
	requireNoError(t, os.CopyFS(s.dataDirectory, os.DirFS(directory)))
}

// externalStorage is the store directory of a NATS server.
type externalStorage struct{ cluster *rig.NATS }

func startExternalStorage(t *testing.T, _ string) storage {
	cluster, err := rig.StartNATS(t.Context(), rig.NATSOptions{})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, cluster.Close()) })
	return externalStorage{cluster}
}

func (s externalStorage) getFlags() []string {
	return []string{"--nats-history", longWait.String(), "--nats-url", s.cluster.URL}
}

func (s externalStorage) getStoreDirectory() string {
	return filepath.Join(s.cluster.Nodes[0].Dir, "data")
}

func (s externalStorage) appendMalformed(t *testing.T, channelName string) {
	js, err := s.cluster.Connect()
	requireNoError(t, err)
	publishMalformed(t, js, channelName)
}

func (s externalStorage) save(t *testing.T, directory string) {
	requireNoError(t, s.cluster.Nodes[0].Stop(t.Context()))
	requireNoError(t, os.CopyFS(directory, os.DirFS(s.getStoreDirectory())))
}

func (s externalStorage) restore(t *testing.T, directory string) {
	node := s.cluster.Nodes[0]
	requireNoError(t, node.Stop(t.Context()))
	requireNoError(t, os.RemoveAll(s.getStoreDirectory()))
	requireNoError(t, os.CopyFS(s.getStoreDirectory(), os.DirFS(directory)))
	requireNoError(t, node.Start(t.Context()))
	requireNoError(t, s.cluster.WaitReady(t.Context()))
}
