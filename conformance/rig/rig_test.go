package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestCheckLoopbackAcceptsOnlyLoopbackAddresses(t *testing.T) {
	for address, expected := range map[string]bool{
		"127.0.0.1:4222": true, "[::1]:4222": true,
		"0.0.0.0:4222": false, "192.0.2.1:4222": false, "name.invalid:4222": false, ":4222": false,
	} {
		if got := CheckLoopback(address) == nil; got != expected {
			t.Errorf("%s accepted: %v, expected %v", address, got, expected)
		}
	}
}

func TestCachedStoresOnlySuccessfulFills(t *testing.T) {
	t.Setenv(EnvCache, t.TempDir())
	if _, err := Cached("x", func(string) error { return os.ErrClosed }); !errors.Is(err, os.ErrClosed) {
		t.Fatalf("got %v", err)
	}
	fillCount := 0
	for range 2 {
		dir, err := Cached("x", func(dir string) error {
			fillCount++
			return os.WriteFile(filepath.Join(dir, "f"), nil, 0o600)
		})
		if _, statErr := os.Stat(filepath.Join(dir, "f")); err != nil || statErr != nil || fillCount != 1 {
			t.Fatalf("after %d fills: %v, %v", fillCount, err, statErr)
		}
	}
}

func TestNATSKeepsItsAddressAndDataThroughRestarts(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: needs a NATS server")
	}
	requireNoError := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	n, err := StartNATS(ctx, NATSOptions{})
	requireNoError(err)
	t.Cleanup(func() { requireNoError(n.Close()) })
	js, err := n.Connect()
	requireNoError(err)
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "KEPT"})
	requireNoError(err)
	js.Conn().Close()
	for _, stop := range []func(context.Context) error{n.Nodes[0].Stop, n.Nodes[0].Kill} {
		requireNoError(stop(ctx))
		if _, err := n.Connect(); err == nil {
			t.Fatal("a stopped server accepted a connection")
		}
		requireNoError(n.Nodes[0].Start(ctx))
		requireNoError(n.WaitReady(ctx))
		js, err = n.Connect()
		requireNoError(err)
		_, err = js.Stream(ctx, "KEPT")
		requireNoError(err)
		js.Conn().Close()
	}
}
