package jetstream_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"backstop.dev/conformance/load"
	"backstop.dev/conformance/rig"
)

func failOnce(n, attempt int) int {
	if n%5 == 0 && attempt == 1 {
		return http.StatusInternalServerError
	}
	return http.StatusAccepted
}

func (f *fixture) waitForDelivery(accepted []int) {
	f.Helper()
	f.waitForAttempts(subscriber, 1, accepted...)
	f.waitForAttempts(subscriber, 2, slices.DeleteFunc(slices.Clone(accepted), func(n int) bool { return n%5 != 0 })...)
}

func TestServerRestartsLoseNothing(t *testing.T) {
	for _, order := range []string{"unordered", "keyed"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			n := startNATS(t, rig.NATSOptions{})
			f, node := newFixture(t, failOnce, "--nats-url", n.URL), n.Nodes[0]
			f.applyTrigger("t", fields{"retry": 100, "backoffDelay": "PT0.1S", "backoffMax": "PT0.1S", "order": order})
			traffic, probe := f.startTraffic(), f.newPoster(load.Shape{Bytes: 100})
			var refused []int
			for round := range 3 {
				traffic.waitForProgress()
				if round == 1 {
					requireNoError(t, node.Stop(t.Context()))
				} else {
					requireNoError(t, node.Kill(t.Context()))
				}
				refused = append(refused, f.assertRefused(probe)...)
				requireNoError(t, node.Start(t.Context()))
			}
			traffic.waitForProgress()
			f.waitForDelivery(traffic.stopPosting())
			f.assertAttemptCount(subscriber, 0, refused...)
		})
	}
}

func TestAttemptsAndWaitsSurviveAKilledServer(t *testing.T) {
	t.Parallel()
	n := startNATS(t, rig.NATSOptions{})
	f := newFixture(t, func(int, int) int { return http.StatusInternalServerError }, "--nats-url", n.URL)
	f.applyTrigger("t", fields{"retry": 3, "backoffDelay": "PT4S", "backoffMax": "PT4S"})
	e := f.sendEvents(1)
	for attempts := 1; attempts <= 2; attempts++ {
		f.waitForAttempts(subscriber, attempts, e...)
		time.Sleep(time.Second) // the server writes a consumer's state ten times a second
		requireNoError(t, n.Nodes[0].Kill(t.Context()))
		requireNoError(t, n.Nodes[0].Start(t.Context()))
	}
	f.waitForAttempts(deadLetters, 1, e...)
	f.assertAttemptCount(subscriber, 4, e...)
	f.assertNoEarlyRetry(e[0], 4*time.Second)
}

func TestAClusterSurvivesTheLossOfAnyNode(t *testing.T) {
	t.Parallel()
	n := startNATS(t, rig.NATSOptions{Nodes: 3})
	f := newFixture(t, failOnce, "--nats-url", n.URL, "--nats-replicas", "3")
	f.applyTrigger("t", fields{"retry": 100, "backoffDelay": "PT1S", "backoffMax": "PT1S", "backoffJitter": 10})
	f.setReplicaCount(2)
	js, err := n.Connect()
	requireNoError(t, err)
	var replicas []int
	for info := range js.ListStreams(t.Context()).Info() {
		replicas = append(replicas, info.Config.Replicas)
	}
	js.Conn().Close()
	if !slices.Equal(replicas, []int{3, 3}) {
		t.Errorf("the streams have %v replicas", replicas)
	}
	traffic := f.startTraffic()
	for _, node := range n.Nodes {
		traffic.waitForProgress()
		requireNoError(t, node.Kill(t.Context()))
		traffic.waitForProgress()
		requireNoError(t, node.Start(t.Context()))
		requireNoError(t, n.WaitReady(t.Context()))
	}
	f.waitForDelivery(traffic.stopPosting())
}

// In a cluster, the status that ends a pull can arrive before the pull's messages.
func TestALongOrderedWindowPassesToAnotherReplicaOfACluster(t *testing.T) {
	t.Parallel()
	n := startNATS(t, rig.NATSOptions{Nodes: 3})
	var isHealthy atomic.Bool
	var last atomic.Int64
	f := newFixture(t, func(event, _ int) int {
		if !isHealthy.Load() {
			return http.StatusInternalServerError
		}
		if before := last.Swap(int64(event) + 1); before != int64(event) {
			t.Errorf("event %d came instead of %d", event, before)
		}
		return http.StatusAccepted
	}, "--nats-url", n.URL, "--nats-replicas", "3")
	f.applyTrigger("t", fields{"retry": 1000, "backoffDelay": "PT1S", "backoffMax": "PT1S", "order": "ordered"})
	f.setReplicaCount(2)
	for range 5 {
		f.sendEvents(1000)
	}
	f.waitForAttempts(subscriber, 3, 0)
	requireNoError(t, f.Kill(t.Context()))
	time.Sleep(100 * time.Millisecond) // for a request that the dead replica had sent
	isHealthy.Store(true)
	f.waitForAttempts(subscriber, 1, 4999)
	if strings.Contains(f.Logs(), "dropped") {
		t.Error("messages were dropped")
	}
}
