package testenv

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"backstop.dev/conformance/harness"
)

// SharedDeployment is a Deployment on which the cases of one group run.
//
// Restarts are slow, so cases share those too. Every case of a lockstep group
// requests the same process actions in the same order. Each action is a barrier:
// it runs once, when every case that has not ended is waiting for it.
type SharedDeployment struct {
	harness.Deployment
	Profile harness.Profile
	service *serviceRouter

	// mu guards participantCount, pendingBarrier and its waiterCount. It is held
	// while an action runs, when every participant is blocked anyway.
	mu               sync.Mutex
	participantCount int
	pendingBarrier   *barrier
}

// processAction stops or starts replicas.
type processAction func(context.Context, harness.Supervisor) error

// barrier is a process action that cases are waiting for.
type barrier struct {
	name        string
	action      processAction
	waiterCount int
	// done is closed once err holds the action's result.
	done chan struct{}
	err  error
}

// NewSharedDeployment returns a SharedDeployment that has not been started.
func NewSharedDeployment(profile harness.Profile) *SharedDeployment {
	return &SharedDeployment{Profile: profile}
}

// Start deploys a dispatcher, which is removed when t ends.
func (d *SharedDeployment) Start(t *testing.T, h harness.Harness, maxHops int) {
	d.service = startServiceRouter(t)
	d.Deployment = h.Deploy(t, harness.Options{MaxHops: maxHops, Services: map[string]string{serviceName: d.service.url}})
}

// AddParticipants adds to the number of cases that a barrier waits for.
func (d *SharedDeployment) AddParticipants(count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.participantCount += count
}

// RemoveParticipant records that a case has ended, which may release the pending barrier.
func (d *SharedDeployment) RemoveParticipant() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.participantCount--
	d.releaseBarrierIfComplete()
}

// waitAtBarrier returns the result of action, once it has run.
func (d *SharedDeployment) waitAtBarrier(name string, action processAction) error {
	d.mu.Lock()
	if d.pendingBarrier == nil {
		d.pendingBarrier = &barrier{name: name, action: action, done: make(chan struct{})}
	}
	b := d.pendingBarrier
	if b.name != name {
		d.mu.Unlock()
		return fmt.Errorf("barrier mismatch: the rest of the group waits for %q", b.name)
	}
	b.waiterCount++
	d.releaseBarrierIfComplete()
	d.mu.Unlock()
	<-b.done
	return b.err
}

// releaseBarrierIfComplete requires d.mu.
func (d *SharedDeployment) releaseBarrierIfComplete() {
	b := d.pendingBarrier
	if b == nil || b.waiterCount < d.participantCount {
		return
	}
	d.pendingBarrier = nil
	defer close(b.done)
	supervisor, ok := d.Deployment.(harness.Supervisor)
	if !ok {
		b.err = fmt.Errorf("%T does not implement Supervisor, but Profile.Lacks omits %s", d.Deployment, harness.Durability)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*WaitTimeout)
	defer cancel()
	b.err = b.action(ctx, supervisor)
}

func (c *Context) runProcessAction(name string, action processAction) {
	c.Helper()
	c.RequireNoError(c.Deployment.waitAtBarrier(name, action), name)
}

// WaitForGroup is a barrier without an action. Work that a case starts after it
// is still in progress at the next action, however slow the other cases' setup was.
func (c *Context) WaitForGroup() {
	c.Helper()
	c.runProcessAction("synchronize", func(context.Context, harness.Supervisor) error { return nil })
}

// ScaleReplicas is a barrier whose action is Supervisor.Scale.
func (c *Context) ScaleReplicas(replicaCount int) {
	c.Helper()
	c.runProcessAction(fmt.Sprint("scale to ", replicaCount), func(ctx context.Context, s harness.Supervisor) error { return s.Scale(ctx, replicaCount) })
}

// KillOldestReplica is a barrier whose action is Supervisor.Kill.
func (c *Context) KillOldestReplica() {
	c.Helper()
	c.runProcessAction("kill -9", func(ctx context.Context, s harness.Supervisor) error { return s.Kill(ctx) })
}
