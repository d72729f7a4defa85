package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func newConnPair(t *testing.T) (*Conn, net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	dialled, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := Listener{l}.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dialled.Close(); accepted.Close() })
	if err := dialled.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return New(dialled).(*Conn), accepted
}

// The large sizes fill the socket's buffers, so that writes stop part way.
func TestAskSendsEveryByteAndMissesNoResponse(t *testing.T) {
	client, server := newConnPair(t)
	sizes := make(chan int)
	defer close(sizes)
	go func() {
		for size := range sizes {
			got := make([]byte, size)
			if _, err := io.ReadFull(server, got); err == nil {
				_, _ = server.Write(got)
			}
		}
	}()
	random := rand.NewChaCha8([32]byte{})
	for round := range 2000 {
		size := 1 + round
		if round%500 == 0 {
			size = 12 << 20
		}
		sent := make([]byte, size)
		_, _ = random.Read(sent)
		sizes <- size
		split := int(random.Uint64() % uint64(size+1))
		if err := client.Ask(sent[:split], sent[split:]); err != nil {
			t.Fatal(err)
		}
		echo := make([]byte, size)
		if _, err := io.ReadFull(client, echo); err != nil || !bytes.Equal(echo, sent) {
			t.Fatalf("round %d: the echo differs; error %v", round, err)
		}
	}
}

func TestDeadlinesAndPeerCloseAreDetected(t *testing.T) {
	client, server := newConnPair(t)
	if !client.IsIdle() {
		t.Error("a new connection is not idle")
	}
	_ = client.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	if err := client.Ask([]byte("x"), nil); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, expected a timeout", err)
	}
	_ = client.SetReadDeadline(time.Time{})
	if _, err := server.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	server.Close()
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || client.IsIdle() {
		t.Errorf("got %v, expected EOF and a connection that is not idle", err)
	}
	var err error
	for range 1000 {
		if _, err = client.Write([]byte("x")); err != nil {
			return
		}
		time.Sleep(time.Millisecond)
	}
	t.Error("writing to a closed connection never failed")
}
