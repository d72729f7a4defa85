package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/load"
	"backstop.dev/conformance/serve"
)

// warmTrial is a trial whose dispatcher is running and warm.
type warmTrial struct {
	*trial
	post func(context.Context, *workload, float64) error
	// events is the event count that makes a run last -duration.
	events int
}

// warmUp starts the dispatcher, and doubles the workload until two consecutive runs
// last long enough to estimate its rate. A single run may be slow from a cold start.
func warmUp(ctx context.Context, t *trial) (*warmTrial, error) {
	if err := t.dispatcher.start(ctx, t); err != nil {
		return nil, err
	}
	post, err := t.newProducer(t.shape)
	if err != nil {
		return nil, err
	}
	warm, warmUpBehavior := &warmTrial{trial: t, post: post}, t.subscriberBehavior
	if t.rate > 0 {
		warmUpBehavior.failEvery = 0
	}
	roundUpToRequests := func(events float64) int { return (int(events)/t.shape.PerRequest() + 1) * t.shape.PerRequest() }
	for events, longRunCount := roundUpToRequests(float64(t.connections)), 0; ; events *= 2 {
		r, _, err := warm.run(ctx, events, warmUpBehavior, 0)
		if err != nil {
			return nil, fmt.Errorf("warming up: %w", err)
		}
		longRunCount++
		if r.Elapsed < t.options.duration/10 {
			longRunCount = 0
		}
		if longRunCount == 2 {
			rate := cmp.Or(t.rate, float64(events)/r.Elapsed.Seconds())
			warm.events = cmp.Or(t.options.events, int(rate*t.options.duration.Seconds()))
			warm.events = roundUpToRequests(float64(warm.events)*t.durationFactor - 1)
			return warm, nil
		}
	}
}

func (warm *warmTrial) run(ctx context.Context, events int, c subscriberBehavior, rate float64) (result, *workload, error) {
	w := warm.workloadRouter.add(events, warm.countRoutes(), c)
	r, err := warm.measureUntilDelivered(ctx, w, func() error { return warm.post(ctx, w, rate) })
	if err == nil {
		latencies := w.listLatencies()
		r.P50, r.P99 = getPercentile(latencies, 50), getPercentile(latencies, 99)
	}
	return r, w, err
}

// measureThroughput posts as fast as events are accepted, or at the scenario's rate.
func measureThroughput(ctx context.Context, t *trial) (result, error) {
	warm, err := warmUp(ctx, t)
	if err != nil {
		return result{}, err
	}
	r, _, err := warm.run(ctx, warm.events, t.subscriberBehavior, t.rate)
	return r, err
}

func measureLateness(ctx context.Context, t *trial) (result, error) {
	warm, err := warmUp(ctx, t)
	if err != nil {
		return result{}, err
	}
	return warm.runWithRetries(ctx, warm.events, t.subscriberBehavior, t.rate)
}

// runWithRetries is a run whose failures are retried after retryWait.
func (warm *warmTrial) runWithRetries(ctx context.Context, events int, c subscriberBehavior, rate float64) (result, error) {
	r, w, err := warm.run(ctx, events, c, rate)
	if err != nil {
		return r, err
	}
	r.Elapsed -= retryWait
	r.LateP99, err = computeLateP99(w, retryWait)
	return r, err
}

func computeLateP99(w *workload, wait time.Duration) (time.Duration, error) {
	late := w.listLateness(wait)
	if late[0] < 0 {
		return 0, fmt.Errorf("a retry arrived %v early", -late[0])
	}
	return getPercentile(late, 99), nil
}

// runStoredWorkload runs a workload whose events the backend must hold all at once.
func runStoredWorkload(ctx context.Context, t *trial, maxEventsInMemory int, c subscriberBehavior, run func(*warmTrial, *workload) (result, error)) (result, error) {
	warm, err := warmUp(ctx, t)
	if err != nil {
		return result{}, err
	}
	if !t.dispatcher.isDurable() {
		warm.events = min(warm.events, int(float64(maxEventsInMemory)*t.durationFactor))
	}
	return run(warm, t.workloadRouter.add(warm.events, 1, c))
}

// The 1 KiB events that are certain to fit in memory's backlog, and in its history.
const (
	maxMemoryBacklog = 150_000
	maxMemoryHistory = 18_000
)

func measureDrain(ctx context.Context, t *trial) (result, error) {
	return runStoredWorkload(ctx, t, maxMemoryBacklog, subscriberBehavior{}, func(warm *warmTrial, w *workload) (result, error) {
		if err := t.backstop.Pause(ctx, t.subscription); err != nil {
			return result{}, err
		}
		if err := warm.post(ctx, w, 0); err != nil {
			return result{}, err
		}
		return t.measureUntilDelivered(ctx, w, func() error { return t.backstop.Resume(ctx, t.subscription) })
	})
}

func measureReplay(ctx context.Context, t *trial) (result, error) {
	return runStoredWorkload(ctx, t, maxMemoryHistory, subscriberBehavior{}, func(warm *warmTrial, w *workload) (result, error) {
		from := time.Now().Format(time.RFC3339Nano)
		time.Sleep(5 * time.Millisecond)
		if _, err := t.measureUntilDelivered(ctx, w, func() error { return warm.post(ctx, w, 0) }); err != nil {
			return result{}, err
		}
		w.resetDeliveries()
		return t.measureUntilDelivered(ctx, w, func() error { return t.backstop.Replay(ctx, t.subscription, from, "") })
	})
}

func measureRedrive(ctx context.Context, t *trial) (result, error) {
	refuseAll := subscriberBehavior{failEvery: 1, failure: load.Response{Status: http.StatusBadRequest}}
	return runStoredWorkload(ctx, t, maxMemoryBacklog/2, refuseAll, func(warm *warmTrial, w *workload) (result, error) {
		if err := warm.post(ctx, w, 0); err != nil {
			return result{}, err
		}
		if err := t.waitForStatus(ctx, "events are parked", w.events, func(s conformance.Status) int64 { return s.Parked }); err != nil {
			return result{}, err
		}
		return t.measureUntilDelivered(ctx, w, func() error { return t.backstop.Redrive(ctx, t.subscription) })
	})
}

func (t *trial) waitForStatus(ctx context.Context, description string, targetCount int, count func(conformance.Status) int64) error {
	var failure error
	err := waitForCount(ctx, description, targetCount, func() int64 {
		time.Sleep(50 * time.Millisecond)
		var status conformance.Status
		status, failure = t.backstop.Status(ctx, t.subscription)
		return count(status)
	}, progressTimeout)
	return errors.Join(err, failure)
}

// freshRate is the events a second that are posted while others wait.
const freshRate = 500

// createWaitingEvents posts the events that are to wait, and fails the first attempt at each.
func createWaitingEvents(ctx context.Context, t *trial, failure load.Response) (*warmTrial, *workload, error) {
	warm, err := warmUp(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	events := 100_000
	if t.dispatcher.isDurable() {
		events = 1_000_000
	}
	const batch = 10
	events = max(cmp.Or(t.options.waiting, events)/batch, 1) * batch
	post, err := t.newProducer(load.Shape{Bytes: t.shape.Bytes, Batch: batch})
	if err != nil {
		return nil, nil, err
	}
	w := t.workloadRouter.add(events, 1, subscriberBehavior{failEvery: 1, failure: failure})
	if err := post(ctx, w, 0); err != nil {
		return nil, nil, err
	}
	if err := w.waitForFailures(ctx); err != nil {
		return nil, nil, err
	}
	warm.events = int(freshRate * max(t.options.duration.Seconds(), 2))
	err = t.waitForStatus(ctx, "events are waiting", events, func(s conformance.Status) int64 { return s.Waiting })
	if err != nil {
		return nil, nil, err
	}
	t.options.logProgress("  %d events were waiting after %.1f s", events, time.Since(w.start).Seconds())
	// Ingress may have closed the first connections, which were idle meanwhile.
	warm.post, err = t.newProducer(t.shape)
	return warm, w, err
}

// measureWaiting creates the long waits with Retry-After, so that the same
// subscription can have short ones beside them.
func measureWaiting(ctx context.Context, t *trial) (result, error) {
	warm, w, err := createWaitingEvents(ctx, t, load.Response{Status: http.StatusTooManyRequests, RetryAfter: "3600"})
	if err != nil {
		return result{}, err
	}
	r, err := warm.runWithRetries(ctx, warm.events, subscriberBehavior{failEvery: 5, failure: serverError}, freshRate)
	if early := w.deliveries.Load(); early > 0 {
		return r, fmt.Errorf("%d events were retried an hour early", early)
	}
	return r, err
}

func measureWaitingDue(ctx context.Context, t *trial) (result, error) {
	wait := t.options.wait
	t.delivery = conformance.Fields{"retry": 1, "backoffDelay": fmt.Sprintf("PT%.3fS", wait.Seconds())}
	warm, w, err := createWaitingEvents(ctx, t, serverError)
	if err != nil {
		return result{}, fmt.Errorf("%w (is -wait long enough?)", err)
	}
	r, _, err := warm.run(ctx, warm.events, subscriberBehavior{}, freshRate)
	if err != nil {
		return r, err
	}
	if w.deliveries.Load() > 0 {
		return r, errors.New("retries began before the fresh events were measured: raise -wait")
	}
	if err := waitForCount(ctx, "retries arrived", w.events, w.deliveries.Load, wait+progressTimeout); err != nil {
		return r, err
	}
	r.Duplicates += w.duplicates.Load()
	r.LateP99, err = computeLateP99(w, wait)
	return r, err
}

func measureStartup(ctx context.Context, t *trial) (result, error) {
	startedAt := time.Now()
	if err := t.dispatcher.start(ctx, t); err != nil {
		return result{}, err
	}
	return result{Count: t.topics * (2 + t.idleTriggers), Elapsed: time.Since(startedAt), CPU: readCPUTime(t.pids...)}, nil
}

func measureValidation(ctx context.Context, t *trial) (result, error) {
	b := t.dispatcher.(*backstop)
	resources, path := t.buildResources(b.Harness), filepath.Join(t.dir, "resources.json")
	if err := serve.WriteManifest(path, resources); err != nil {
		return result{}, err
	}
	command, startedAt := exec.CommandContext(ctx, b.binary, "validate", "-f", path), time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		return result{}, fmt.Errorf("%w: %s", err, output)
	}
	return result{Count: len(resources), Elapsed: time.Since(startedAt), CPU: command.ProcessState.UserTime() + command.ProcessState.SystemTime()}, nil
}
