package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"backstop.dev/conformance"
)

// fault is a temporary failure or operator action. run returns once it has ended.
type fault struct {
	name string
	// repeatsAttempts is true if at-least-once delivery allows the fault to repeat an attempt.
	repeatsAttempts bool
	// terminatesProcess is true if the fault terminates a process, which a soak run must not do.
	terminatesProcess bool
	// needsCluster is true if the fault acts on servers.
	needsCluster bool
	run          func(*experiment, context.Context, faultParameters) error
}

// faultParameters are drawn before each fault runs, so that the seed determines all of them.
type faultParameters struct {
	selector int
	duration time.Duration
}

func selectItem[T any](parameters faultParameters, candidates []T) T {
	return candidates[parameters.selector%len(candidates)]
}

var faults = []fault{
	{name: "kill-dispatcher", repeatsAttempts: true, terminatesProcess: true, run: (*experiment).killDispatcher},
	{name: "restart-dispatcher", repeatsAttempts: true, terminatesProcess: true, run: (*experiment).restartDispatcher},
	{name: "freeze-dispatcher", repeatsAttempts: true, run: (*experiment).freezeDispatcher},
	{name: "kill-leader", repeatsAttempts: true, terminatesProcess: true, needsCluster: true, run: (*experiment).killLeader},
	{name: "freeze-leader", repeatsAttempts: true, needsCluster: true, run: (*experiment).freezeLeader},
	{name: "full-disk", repeatsAttempts: true, terminatesProcess: true, needsCluster: true, run: (*experiment).injectFullDisk},
	{name: "cut-links", repeatsAttempts: true, needsCluster: true, run: (*experiment).disconnectProxies},
	{name: "slow-links", repeatsAttempts: true, needsCluster: true, run: (*experiment).slowProxies},
	{name: "flap", run: (*experiment).flapSubscriber},
	{name: "pause", run: (*experiment).pauseSubscription},
	{name: "replay", repeatsAttempts: true, run: (*experiment).replaySubscription},
	{name: "edit", run: (*experiment).editSubscription},
}

// faultSchedule yields every fault once, in random order, and then shuffles again.
type faultSchedule struct {
	random         *rand.Rand
	all, remaining []fault
}

func (s *faultSchedule) drawNext() (fault, faultParameters) {
	if len(s.remaining) == 0 {
		s.remaining = slices.Clone(s.all)
		s.random.Shuffle(len(s.remaining), func(i, j int) { s.remaining[i], s.remaining[j] = s.remaining[j], s.remaining[i] })
	}
	f := s.remaining[0]
	s.remaining = s.remaining[1:]
	duration := 500*time.Millisecond + time.Duration(s.random.Int64N(int64(2*time.Second)))
	if s.random.IntN(8) == 0 {
		duration *= 6 // sometimes long enough for sessions and leases to expire
	}
	return f, faultParameters{selector: s.random.IntN(1 << 20), duration: duration}
}

func (x *experiment) killDispatcher(ctx context.Context, parameters faultParameters) error {
	if err := x.dispatcher.Kill(ctx); err != nil {
		return err
	}
	time.Sleep(parameters.duration)
	return x.dispatcher.Scale(ctx, x.replicas)
}

func (x *experiment) restartDispatcher(ctx context.Context, parameters faultParameters) error {
	if err := x.dispatcher.Scale(ctx, parameters.selector%x.replicas); err != nil {
		return err
	}
	return x.dispatcher.Scale(ctx, x.replicas)
}

func freezeProcess(parameters faultParameters, signal func(syscall.Signal) error) error {
	err := signal(syscall.SIGSTOP)
	time.Sleep(parameters.duration)
	return errors.Join(err, signal(syscall.SIGCONT))
}

func (x *experiment) freezeDispatcher(_ context.Context, parameters faultParameters) error {
	return freezeProcess(parameters, selectItem(parameters, x.dispatcher.Replicas()).Signal)
}

func (x *experiment) freezeLeader(ctx context.Context, parameters faultParameters) error {
	leader, err := x.findLeader(ctx, parameters)
	if err != nil {
		return err
	}
	err = freezeProcess(parameters, func(s syscall.Signal) error { return leader.Signal(ctx, s) })
	return errors.Join(err, x.cluster.waitForReplication(ctx))
}

func (x *experiment) killLeader(ctx context.Context, parameters faultParameters) error {
	leader, err := x.findLeader(ctx, parameters)
	if err == nil {
		err = leader.Kill(ctx)
	}
	if err != nil {
		return err
	}
	time.Sleep(parameters.duration)
	return errors.Join(leader.Start(ctx), x.cluster.waitForReplication(ctx))
}

// injectFullDisk ends with a restart, since neither server recovers from it without one.
func (x *experiment) injectFullDisk(ctx context.Context, parameters faultParameters) error {
	leader, err := x.findLeader(ctx, parameters)
	if err == nil {
		err = fillDisk(leader.PID())
	}
	if err != nil {
		return err
	}
	time.Sleep(parameters.duration)
	err = retryUntilSuccess(ctx, func() error { return leader.Kill(ctx) }) // it may already be exiting
	return errors.Join(err, leader.Start(ctx), x.cluster.waitForReplication(ctx))
}

// selectProxies returns one proxy or all of them.
func (x *experiment) selectProxies(parameters faultParameters) []*proxy {
	if parameters.selector%2 == 0 {
		return x.cluster.proxies
	}
	return []*proxy{selectItem(parameters, x.cluster.proxies)}
}

func (x *experiment) disconnectProxies(_ context.Context, parameters faultParameters) error {
	for _, p := range x.selectProxies(parameters) {
		p.disconnect()
		defer p.reconnect()
	}
	time.Sleep(parameters.duration)
	return nil
}

func (x *experiment) slowProxies(_ context.Context, parameters faultParameters) error {
	for _, p := range x.selectProxies(parameters) {
		p.delay.Store(int64(150 * time.Millisecond))
		defer p.delay.Store(0)
	}
	time.Sleep(parameters.duration)
	return nil
}

func (x *experiment) flapSubscriber(_ context.Context, parameters faultParameters) error {
	route := parameters.selector % subscriptionCount
	for _, down := range []bool{true, false, true, false} {
		x.checker.setDown(route, down)
		time.Sleep(parameters.duration / 2)
	}
	return nil
}

func (x *experiment) pauseSubscription(ctx context.Context, parameters faultParameters) error {
	return x.runWhilePaused(ctx, selectItem(parameters, x.subscriptions), func() error { time.Sleep(parameters.duration); return nil })
}

func (x *experiment) runWhilePaused(ctx context.Context, s conformance.Resource, action func() error) error {
	if err := retryUntilSuccess(ctx, func() error { return x.dispatcher.Pause(ctx, s) }); err != nil {
		return err
	}
	return errors.Join(action(), retryUntilSuccess(ctx, func() error { return x.dispatcher.Resume(ctx, s) }))
}

func (x *experiment) replaySubscription(ctx context.Context, parameters faultParameters) error {
	route := selectItem(parameters, []int{plainRoute, keyedRoute})
	from := x.checker.findOldestPendingTime(route).Add(-parameters.duration / 4).Format(time.RFC3339Nano)
	return retryUntilSuccess(ctx, func() error { return x.dispatcher.Replay(ctx, x.subscriptions[route], from, "") })
}

func (x *experiment) editSubscription(ctx context.Context, parameters faultParameters) error {
	s := selectItem(parameters, x.subscriptions).WithDelivery(conformance.Fields{"maxConcurrency": 16 + parameters.selector%240})
	return errors.Join(x.dispatcher.Apply(ctx, s), x.dispatcher.WaitReady(ctx, s))
}

// injectLoss causes a real loss: it moves a subscription past its backlog.
func (x *experiment) injectLoss(ctx context.Context) error {
	s := x.subscriptions[plainRoute]
	return x.runWhilePaused(ctx, s, func() error {
		return errors.Join(x.waitForAccepted(ctx, x.checker.getTotals().accepted+4*producerCount), x.dispatcher.Replay(ctx, s, "latest", ""))
	})
}

// retryUntilSuccess repeats call until it succeeds, as an operator would after a fault.
func retryUntilSuccess(ctx context.Context, call func() error) error {
	for {
		err := call()
		if err == nil || ctx.Err() != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(200 * time.Millisecond):
		}
	}
}
