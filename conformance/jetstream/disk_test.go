package jetstream_test

import (
	"net/http"
	"strings"
	"testing"

	"backstop.dev/conformance/load"
	"backstop.dev/conformance/rig"
)

// fillStorage posts until the response is a 503 that names the cause.
func (f *fixture) fillStorage(cause string) (accepted []int) {
	f.Helper()
	p := f.newPoster(load.Shape{Bytes: 200_000})
	for range 1000 {
		events, status := f.postEvents(p, 1)
		if status == http.StatusAccepted {
			accepted = append(accepted, events...)
			continue
		}
		if body, _ := p.GetRejection(); status != http.StatusServiceUnavailable || !strings.Contains(body, cause) || len(accepted) == 0 {
			f.Fatalf("after %d events: status %d, %s", len(accepted), status, body)
		}
		return accepted
	}
	f.Fatal("the store never filled")
	return nil
}

func TestAFullServerGives503AndLosesNothing(t *testing.T) {
	t.Parallel()
	n := startNATS(t, rig.NATSOptions{JetStream: "max_file_store: 8MB"})
	f := newFixture(t, failOnce, "--nats-url", n.URL)
	f.applyTrigger("t", fields{"retry": 100, "backoffDelay": "PT1S"})
	f.waitForDelivery(f.fillStorage("resources"))
}
