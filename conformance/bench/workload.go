package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"backstop.dev/conformance/load"
)

// progressTimeout is how long a run may make no progress before its events count as lost.
const progressTimeout = 60 * time.Second

// subscriberBehavior is how subscribers respond to the events of a workload.
type subscriberBehavior struct {
	delay time.Duration
	// reply makes route 0 respond with an event.
	reply bool
	// failEvery, unless zero, makes failure the response to the first attempt at every nth event.
	failEvery int
	failure   load.Response
}

// workload is a number of events, and when each was posted, failed and delivered.
// Times count from start. Zero means that it has not happened.
type workload struct {
	subscriberBehavior
	tag, events, routes int
	start               time.Time
	posted              []time.Duration
	// failed and arrived are indexed by event and then route.
	failed, arrived []atomic.Int64

	failures, deliveries, duplicates, refusals atomic.Int64
}

// workloadRouter routes each delivery to its workload.
type workloadRouter struct {
	firstTag int
	all      atomic.Pointer[[]*workload]
}

// newWorkloadRouter picks tags at random, since another dispatcher may remember ids.
func newWorkloadRouter() *workloadRouter {
	w := &workloadRouter{firstTag: rand.IntN(load.MaxEvents - 1000)}
	w.all.Store(new([]*workload))
	return w
}

func (router *workloadRouter) add(events, routes int, c subscriberBehavior) *workload {
	all := *router.all.Load()
	w := &workload{subscriberBehavior: c, tag: router.firstTag + len(all), events: events, routes: routes, start: time.Now()}
	w.posted, w.arrived = make([]time.Duration, events), make([]atomic.Int64, events*routes)
	if c.failEvery > 0 {
		w.failed = make([]atomic.Int64, events*routes)
	}
	all = append(slices.Clone(all), w)
	router.all.Store(&all)
	return w
}

func (router *workloadRouter) handle(route int, ids []load.ID) load.Response {
	all, response := *router.all.Load(), load.Accepted
	var w *workload
	var now int64
	for _, id := range ids {
		i := id.Tag - router.firstTag
		if i < 0 || i >= len(all) || id.N >= all[i].events || route >= all[i].routes {
			continue
		}
		if w != all[i] {
			w, now = all[i], int64(time.Since(all[i].start))
		}
		slot := id.N*w.routes + route
		switch {
		case w.failEvery > 0 && id.N%w.failEvery == 0 && w.failed[slot].CompareAndSwap(0, now):
			w.failures.Add(1)
			response = w.failure
		case w.arrived[slot].CompareAndSwap(0, now):
			w.deliveries.Add(1)
		default:
			w.duplicates.Add(1)
		}
	}
	if w != nil && w.delay > 0 {
		time.Sleep(w.delay)
	}
	if w != nil && w.reply && route == 0 {
		return load.Response{Status: http.StatusOK, Reply: true}
	}
	return response
}

// post returns once every event was accepted. With a rate, events go at fixed
// times, and one that is delayed counts its latency from when it was due.
func (w *workload) post(ctx context.Context, posters []*load.Poster, perRequest int, rate float64) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	startedAt := time.Since(w.start)
	for _, p := range posters {
		group.Go(func() error {
			for ctx.Err() == nil {
				n := int(next.Add(int64(perRequest))) - perRequest
				if n >= w.events {
					break
				}
				at := time.Since(w.start)
				if rate > 0 {
					due := startedAt + time.Duration(float64(n)/rate*float64(time.Second))
					time.Sleep(due - at)
					if at < due {
						due = time.Since(w.start)
					}
					at = due
				}
				for i := range perRequest {
					w.posted[n+i] = at
				}
				if err := w.postUntilAccepted(ctx, p, n); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// postUntilAccepted backs off from 10 ms up to Retry-After. Sleeping for the whole
// Retry-After at once would measure the sleep, not the dispatcher.
func (w *workload) postUntilAccepted(ctx context.Context, p *load.Poster, n int) error {
	for backoff, waited := 10*time.Millisecond, time.Duration(0); ; backoff *= 2 {
		status, err := p.Post(load.ID{Tag: w.tag, N: n})
		if err != nil || status/100 == 2 {
			return err
		}
		body, retryAfter := p.GetRejection()
		if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable || waited > progressTimeout || ctx.Err() != nil {
			return fmt.Errorf("ingress returned %d %s", status, body)
		}
		w.refusals.Add(1)
		backoff = min(backoff, retryAfter)
		time.Sleep(backoff)
		waited += backoff
	}
}

// waitForCount waits until count reaches targetCount. It fails once count has not
// changed for timeout.
func waitForCount(ctx context.Context, description string, targetCount int, count func() int64, timeout time.Duration) error {
	last, lastProgress := int64(-1), time.Now()
	for n := count(); n < int64(targetCount); n = count() {
		if n != last {
			last, lastProgress = n, time.Now()
		}
		if time.Since(lastProgress) > timeout || ctx.Err() != nil {
			return errors.Join(fmt.Errorf("only %d of %d %s", n, targetCount, description), ctx.Err())
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

func (w *workload) waitForDeliveries(ctx context.Context) error {
	return waitForCount(ctx, "deliveries arrived", len(w.arrived), w.deliveries.Load, progressTimeout)
}

func (w *workload) waitForFailures(ctx context.Context) error {
	return waitForCount(ctx, "first attempts were made", len(w.failed), w.failures.Load, progressTimeout)
}

// resetDeliveries makes the events count again, for a replay.
func (w *workload) resetDeliveries() {
	clear(w.arrived)
	w.deliveries.Store(0)
}

func (w *workload) getLastArrival() (last time.Time) {
	var latest int64
	for i := range w.arrived {
		latest = max(latest, w.arrived[i].Load())
	}
	return w.start.Add(time.Duration(latest))
}

// listLatencies returns, sorted, the time from post to first attempt of each delivery.
func (w *workload) listLatencies() []time.Duration {
	all := make([]time.Duration, len(w.arrived))
	for slot := range all {
		at := w.arrived[slot].Load()
		if w.failEvery > 0 && w.failed[slot].Load() != 0 {
			at = w.failed[slot].Load()
		}
		all[slot] = time.Duration(at) - w.posted[slot/w.routes]
	}
	slices.Sort(all)
	return all
}

// listLateness returns, sorted, how long after its wait each retry arrived.
func (w *workload) listLateness(wait time.Duration) (all []time.Duration) {
	for slot := range w.failed {
		if failed := w.failed[slot].Load(); failed != 0 {
			all = append(all, time.Duration(w.arrived[slot].Load()-failed)-wait)
		}
	}
	slices.Sort(all)
	return all
}

func getPercentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)-1)*p/100]
}
