package embedded

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func startServer(t *testing.T) (*Server, jetstream.JetStream) {
	t.Parallel()
	s, err := Start(Options{DataDir: t.TempDir(), SyncAlways: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := nats.Connect("", nats.InProcessServer(s), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"})
	}
	if err != nil {
		t.Fatal(err)
	}
	return s, js
}

func waitUntil(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func TestServerSyncsAndOpensNoPort(t *testing.T) {
	s, _ := startServer(t)
	defer s.Close()
	if natsServer := s.server.Load(); natsServer.Addr() != nil || natsServer.MonitorAddr() != nil || !natsServer.JetStreamConfig().SyncAlways {
		t.Errorf("the server is at %v with %+v", natsServer.Addr(), natsServer.JetStreamConfig())
	}
}

func TestServerRestartsAfterJetStreamShutsDown(t *testing.T) {
	s, js := startServer(t)
	defer s.Close()
	_, err := js.Publish(t.Context(), "S", nil)
	// The server does this when a write finds no space.
	if err := errors.Join(err, s.server.Load().ShutdownJetStream()); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, func() error {
		ack, err := js.Publish(t.Context(), "S", nil)
		if err == nil && ack.Sequence < 2 {
			t.Error("the first message was lost")
		}
		return err
	})
}
