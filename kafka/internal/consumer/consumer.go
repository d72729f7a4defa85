// Package consumer runs the I/O of the partitions that this replica owns: takeovers
// and handovers, fetches, checkpoints, and the writes that copy a record.
package consumer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/ownership"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
)

// Options are a Consumer's dependencies and settings.
type Options struct {
	Client         *client.Client
	Topics         *topics.Topics
	Store          *state.Store
	SessionTimeout time.Duration
	Deduplication  time.Duration
	// OnError gets each result of the tasks that delivery depends on, and OnWarning each error of the others.
	OnError   func(error)
	OnWarning func(message string, err error)
}

// environment is what a Consumer's components share. Its fields are immutable.
type environment struct {
	Options
	Table      *progress.Table
	Group      *ownership.Group
	goroutines sync.WaitGroup
}

// Consumer starts and stops the components.
type Consumer struct {
	*environment
	Writer       *Writer
	Checkpointer *Checkpointer
	Committer    *Committer

	rebalancer *rebalancer
	isStarted  atomic.Bool
	// stopMembership stops the heartbeats and waits for that. stopTasks stops the rest.
	stopMembership, stopTasks func()
}

// New returns a Consumer that owns nothing until Start.
func New(o Options) *Consumer {
	env := &environment{Options: o, Table: progress.NewTable(o.Store, o.Topics)}
	c := &Consumer{environment: env, Writer: &Writer{environment: env, startTimes: map[*time.Time]bool{}}}
	c.Checkpointer = &Checkpointer{environment: env, writer: c.Writer, flushSlot: make(chan struct{}, 1)}
	c.Committer = &Committer{environment: env, committed: map[state.Key]int64{}}
	c.rebalancer = &rebalancer{env, c.Checkpointer, c.Committer, &mover{env, c.Writer}}
	env.Group = ownership.NewGroup(o.Client, o.Topics, o.SessionTimeout, c.rebalancer)
	return c
}

// Start joins the group, which only a log with an open cursor needs. Later calls do nothing.
func (c *Consumer) Start() {
	if c.isStarted.Swap(true) {
		return
	}
	ctx, stopTasks := context.WithCancel(context.Background())
	membershipContext, cancelMembership := context.WithCancel(ctx)
	var membership sync.WaitGroup
	membership.Go(func() { c.Group.Run(membershipContext, c.OnError) })
	c.stopTasks = stopTasks
	c.stopMembership = func() {
		cancelMembership()
		membership.Wait()
	}
	f := &fetcher{c.environment, c.rebalancer.mover}
	for _, run := range []func(context.Context){f.followLog, f.followReady, f.followTiers, f.runCatchUp, c.Checkpointer.run, c.Committer.run, (&trimmer{environment: c.environment}).run} {
		c.goroutines.Go(func() { run(ctx) })
	}
}

// Check returns an error until a started Consumer has joined its group.
func (c *Consumer) Check() error {
	if c.isStarted.Load() && !c.Group.HasLease() {
		return fmt.Errorf("waiting to join the Kafka group %s", c.Topics.Group)
	}
	return nil
}

// Close hands over every partition, and leaves the group.
func (c *Consumer) Close(ctx context.Context) error {
	if !c.isStarted.Load() {
		return nil
	}
	defer c.goroutines.Wait()
	defer c.stopTasks()
	c.stopMembership()
	ctx, cancel := context.WithTimeout(ctx, state.Timeout)
	defer cancel()
	partitions := c.Table.List()
	for _, p := range partitions {
		p.Revoke()
	}
	err := c.rebalancer.handOver(ctx, partitions)
	c.Group.Close(ctx, err == nil)
	return err
}
