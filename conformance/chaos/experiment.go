package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/load"
	"backstop.dev/conformance/serve"
)

// progressTimeout limits a fault with its recovery, and any period without progress. On a
// busy machine, Kafka alone can take minutes to start.
const progressTimeout = 5 * time.Minute

// experiment is one run on one backend.
type experiment struct {
	options
	logf          func(format string, args ...any)
	cluster       *cluster
	dispatcher    *serve.Dispatcher
	topic         conformance.Resource
	subscriptions []conformance.Resource
	checker       *checker
	leakDetector  leakDetector
}

// runExperiment keeps the dispatchers' files in dir.
func runExperiment(ctx context.Context, o options, dir string, logf func(string, ...any)) (err error) {
	x := &experiment{options: o, checker: newChecker(int(o.seed % load.MaxEvents))}
	x.logf = func(format string, args ...any) {
		logf("%7.1f s  %s", time.Since(x.checker.start).Seconds(), fmt.Sprintf(format, args...))
	}
	if x.cluster, err = startCluster(ctx, o.backend); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, x.cluster.close()) }()
	if len(x.cluster.nodes) == 0 {
		x.replicas = 1
	}
	schedule, err := x.newFaultSchedule()
	if err != nil {
		return err
	}
	subscriber, err := load.Listen("127.0.0.1:0", nil, x.checker.handle)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, subscriber.Close()) }()
	if x.dispatcher, err = serve.New(dir, x.cluster.flags...); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, x.dispatcher.Close()) }()
	if err := x.deploy(ctx, subscriber); err != nil {
		return err
	}
	injected, err := x.runLoad(ctx, schedule)
	if err == nil {
		err = x.drain(ctx)
	}
	if err != nil {
		return errors.Join(err, x.checker.reportIncomplete())
	}
	lost, violations := x.checker.finish()
	counts := x.checker.getTotals()
	x.logf("%s, seed %d: %d events accepted, %d faults, %d lost", o.backend, o.seed, counts.accepted, injected, lost)
	x.logf("over %d subscriptions: %d delivered, %d dead-lettered, %d parked, %d duplicates (replays included)",
		subscriptionCount, counts.outcomeCounts[delivered], counts.outcomeCounts[deadLettered], counts.outcomeCounts[parked], counts.duplicates)
	x.logf("%d waits were verified; %d attempts were repeated early after a fault", counts.verifiedWaits, counts.earlyRepeats)
	if o.soak > 0 {
		return errors.Join(violations, x.leakDetector.checkGrowth(x.logf))
	}
	return violations
}

func (x *experiment) newFaultSchedule() (*faultSchedule, error) {
	schedule := &faultSchedule{random: rand.New(rand.NewPCG(x.seed, 0))}
	selectedKinds := strings.FieldsFunc(x.kinds, func(r rune) bool { return r == ',' })
	for _, f := range faults {
		switch {
		case len(selectedKinds) > 0 && !slices.Contains(selectedKinds, f.name), x.soak > 0 && f.terminatesProcess:
		case f.needsCluster && len(x.cluster.nodes) == 0, f.name == "full-disk" && fillDisk == nil:
			x.logf("%s is not supported by this backend or platform", f.name)
		default:
			schedule.all = append(schedule.all, f)
		}
	}
	if len(schedule.all) < max(len(selectedKinds), 1) {
		return nil, fmt.Errorf("-kinds %q names a fault that is unknown or unsupported in this run", x.kinds)
	}
	return schedule, nil
}

func (x *experiment) deploy(ctx context.Context, subscriber *load.Subscriber) error {
	uri := func(route int) conformance.Fields { return conformance.Fields{"uri": subscriber.URL(route)} }
	interval := fmt.Sprintf("PT%gS", retryWait.Seconds())
	x.topic = x.cluster.channel.Named("chaos", topicName)
	for route, delivery := range []conformance.Fields{
		plainRoute:   {"order": "unordered", "deadLetterSink": uri(sinkRoute)},
		keyedRoute:   {"order": "keyed", "retry": 1_000_000},
		batchedRoute: {"order": "unordered", "maxBatchSize": 50},
	} {
		s := x.topic.Subscriber(routeNames[route], uri(route)).WithDelivery(conformance.Fields{"retry": retryCount, "backoffDelay": interval, "backoffMax": interval})
		x.subscriptions = append(x.subscriptions, s.WithDelivery(delivery))
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	return errors.Join(x.dispatcher.Apply(ctx, append(x.subscriptions, x.topic)...), x.dispatcher.Scale(ctx, x.replicas))
}

// runLoad posts events until the event count, fault count and duration are
// all reached. The faults are spread evenly among the events.
func (x *experiment) runLoad(ctx context.Context, schedule *faultSchedule) (injected int, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	for first := range producerCount {
		running.Go(func() { stop((&producer{experiment: x, replicaIndex: first}).run(ctx, first)) })
	}
	if x.soak > 0 {
		x.events = int(x.rate * x.soak.Seconds())
		running.Go(func() { x.leakDetector.sampleMetrics(ctx, x.dispatcher.Replicas(), x.soak/100) })
	}
	if x.injectsLoss {
		x.logf("injecting a loss")
		err = x.injectLoss(ctx)
	}
	for ; err == nil && injected < x.faultCount; injected++ {
		if err = x.waitForAccepted(ctx, x.events*(injected+1)/(x.faultCount+1)); err == nil {
			err = x.injectFault(ctx, schedule)
		}
	}
	if err == nil { // further events show that the dispatcher has recovered from the last fault
		err = x.waitForAccepted(ctx, max(x.events, x.checker.getTotals().accepted+10*producerCount))
	}
	return injected, errors.Join(err, context.Cause(ctx))
}

func (x *experiment) injectFault(ctx context.Context, schedule *faultSchedule) error {
	f, parameters := schedule.drawNext()
	counts := x.checker.getTotals()
	x.logf("%-18s at %d events, %d deliveries pending", f.name, counts.accepted, max(0, subscriptionCount*counts.accepted-counts.outcomeCounts[delivered]-counts.outcomeCounts[deadLettered]))
	if f.repeatsAttempts {
		defer x.checker.beginFault()()
	}
	ctx, cancel := context.WithTimeout(ctx, progressTimeout)
	defer cancel()
	err := f.run(x, ctx, parameters)
	for _, r := range x.dispatcher.Replicas() {
		err = errors.Join(err, r.Check())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

func (x *experiment) waitForAccepted(ctx context.Context, targetCount int) error {
	for last, lastProgress := 0, time.Now(); last < targetCount && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if n := x.checker.getTotals().accepted; n > last {
			last, lastProgress = n, time.Now()
		} else if time.Since(lastProgress) > progressTimeout {
			return fmt.Errorf("ingress has accepted nothing for %v", progressTimeout)
		}
	}
	return ctx.Err()
}

// drain waits until every subscription reports no backlog and no waiting events,
// and then records the parked events in the checker.
func (x *experiment) drain(ctx context.Context) error {
	x.logf("draining")
	progress := time.NewTicker(10 * time.Second)
	defer progress.Stop()
	const quietPeriod = 5 * time.Second // statistics may lag, and a retry may be between two stores
	last, changed, idleSince := x.checker.getTotals(), time.Now(), time.Now()
	for ; time.Since(changed) < quietPeriod || time.Since(idleSince) < quietPeriod; time.Sleep(250 * time.Millisecond) {
		if now := x.checker.getTotals(); now != last {
			last, changed = now, time.Now()
		}
		select {
		case <-progress.C:
			x.logf("still pending: %v", x.checker.countPending())
		default:
		}
		for _, s := range x.subscriptions {
			status, err := x.dispatcher.Status(ctx, s)
			if err == nil && status.Backlog+status.Waiting == 0 {
				continue
			}
			idleSince = time.Now()
			if time.Since(changed) > progressTimeout || ctx.Err() != nil {
				return errors.Join(fmt.Errorf("%s is stuck at %+v", s, status), err, ctx.Err())
			}
		}
	}
	for route, s := range x.subscriptions {
		all, err := x.dispatcher.Parked(ctx, s, 0)
		if err != nil {
			return err
		}
		for _, p := range all {
			id, ok := load.ParseID([]byte(p.EventID))
			if !ok {
				return fmt.Errorf("%s parked %+v, which was never posted", s, p)
			}
			x.checker.recordParked(route, id)
		}
	}
	return nil
}
