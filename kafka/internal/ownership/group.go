// Package ownership assigns each partition of a log and of its retry topic to one
// replica at a time, through a Kafka group.
package ownership

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/wake"
)

var errLeaseExpired = errors.New("this replica lost its connection to the Kafka group, and dropped its partitions")

// Owner holds a replica's partitions. Assign and DropAll never run concurrently.
type Owner interface {
	// ListOwned returns the IDs of the partitions that the replica has not released.
	ListOwned() []int32
	// Assign starts to acquire the partitions in ids and to release the others. term
	// ends when the lease expires. The Owner calls Group.Rejoin after a release.
	Assign(term context.Context, ids []int32)
	// DropAll abandons every partition and stores nothing, because the lease has expired.
	DropAll()
}

// Group is a replica's membership. The replica holds a lease on its partitions for
// as long as the coordinator cannot have reassigned them.
type Group struct {
	member member
	topics *topics.Topics
	owner  Owner
	rejoin chan struct{}

	// expiry is nil without a lease. It is written under mu, and becomes nil only after
	// DropAll, so a concurrent CheckLease waits for mu until the partitions are dropped.
	expiry  atomic.Pointer[time.Time]
	mu      sync.Mutex
	term    context.Context
	endTerm context.CancelCauseFunc
}

// NewGroup returns a membership that starts with Run.
func NewGroup(c *client.Client, t *topics.Topics, sessionTimeout time.Duration, owner Owner) *Group {
	g := &Group{member: member{client: c, group: t.Group, sessionTimeout: sessionTimeout}, topics: t, owner: owner, rejoin: make(chan struct{}, 1)}
	g.term, g.endTerm = context.WithCancelCause(context.Background())
	return g
}

// Run maintains the membership until ctx ends.
func (g *Group) Run(ctx context.Context, onError func(error)) {
	timeout := g.member.sessionTimeout
	timer := time.AfterFunc(timeout, g.CheckLease)
	defer timer.Stop()
	renewLease := func(expiry time.Time) {
		g.mu.Lock()
		if g.HasLease() {
			g.expiry.Store(&expiry)
		}
		g.mu.Unlock()
		g.CheckLease()
		timer.Reset(time.Until(expiry))
	}
	for isMember := false; ctx.Err() == nil; {
		start := time.Now()
		var err error
		if isMember {
			err = g.member.sendHeartbeat(ctx)
		} else {
			err = g.join(ctx)
			start = time.Now()
		}
		switch {
		case err == nil:
			isMember = true
			renewLease(start.Add(timeout))
		case errors.Is(err, sarama.ErrRebalanceInProgress):
			// The coordinator keeps a member while its join request is pending.
			isMember = false
			renewLease(start.Add(2 * timeout))
			continue
		case errors.Is(err, sarama.ErrUnknownMemberId), errors.Is(err, sarama.ErrIllegalGeneration):
			isMember = false
			renewLease(start)
			continue
		default:
			onError(err)
		}
		interval := min(time.Second, timeout/5)
		if !isMember {
			interval = client.RetryDelay
		}
		select {
		case <-g.rejoin:
			isMember = false
			if err == nil {
				renewLease(start.Add(2 * timeout))
			}
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

func (g *Group) join(ctx context.Context) error {
	select {
	case <-g.rejoin: // this join serves an earlier Rejoin call
	default:
	}
	assigned, err := g.member.join(ctx, memberMetadata{g.topics.GetLimits().PartitionCount, g.owner.ListOwned()})
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.expiry.Store(new(time.Now().Add(g.member.sessionTimeout)))
	g.owner.Assign(g.term, assigned)
	return nil
}

// Rejoin starts a rebalance.
func (g *Group) Rejoin() { wake.Signal(g.rejoin) }

// HasLease reports whether the replica has joined and has not dropped its partitions.
func (g *Group) HasLease() bool { return g.expiry.Load() != nil }

func (g *Group) isExpired() bool {
	expiry := g.expiry.Load()
	return expiry != nil && time.Until(*expiry) <= 0
}

// CheckLease drops the partitions if the lease has expired. It precedes each use of a
// partition, because a process that was frozen can reach one before any timer fires.
func (g *Group) CheckLease() {
	if !g.isExpired() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isExpired() {
		g.endTerm(errLeaseExpired)
		g.owner.DropAll()
		g.term, g.endTerm = context.WithCancelCause(context.Background())
		g.expiry.Store(nil)
		g.Rejoin()
	}
}

// WithLease returns a context that also ends when the current lease expires, so that
// the replica stops writing on behalf of partitions that it has lost.
func (g *Group) WithLease(ctx context.Context) (context.Context, context.CancelFunc) {
	g.CheckLease()
	g.mu.Lock()
	term := g.term
	g.mu.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(term, func() { cancel(context.Cause(term)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Close ends the term, after Run has returned. With isHandedOver it also leaves the
// group, so that the other replicas need not wait for the session timeout.
func (g *Group) Close(ctx context.Context, isHandedOver bool) {
	if isHandedOver {
		g.member.leave(ctx)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.endTerm(nil)
}
