package natsjetstream

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// messageSource is what differs between the reader of the log and that of a retry queue.
type messageSource interface {
	// preparePull precedes each pull of p.
	preparePull(ctx context.Context, p *puller, session *client.Session) error
	handlePullError(ctx context.Context, p *puller, err error)
	// admit decodes a new message, and either offers it to the reader or settles it.
	admit(ctx context.Context, m *inFlightMessage, deliveryCount int, raw *nats.Msg)
	// acknowledge settles m for good, and deletes its record in the state stream.
	acknowledge(m *inFlightMessage)
}

// reader implements backend.Reader over one puller for each consumer.
type reader struct {
	cursor  *cursor
	source  messageSource
	options backend.ReadOptions
	buffer  *backend.Buffer
	// claim ends when the reader can no longer keep the order. ctx ends then, or in Close.
	claim, ctx context.Context
	endClaim   context.CancelCauseFunc
	stop       context.CancelFunc
	tasks      sync.WaitGroup
	// hasFailed is true once the buffer has an error, after which nothing is added to it.
	hasFailed atomic.Bool

	mu      sync.Mutex
	pullers []*puller
	// window is the largest maxCount that Fetch was given.
	window int
	// isActive is true from a Fetch to the next Suspend.
	isActive bool
}

func newReader(c *cursor, source messageSource, o backend.ReadOptions) *reader {
	r := &reader{cursor: c, source: source, options: o, buffer: backend.NewBuffer(o.ReadAhead)}
	r.claim, r.endClaim = context.WithCancelCause(context.Background())
	r.ctx, r.stop = context.WithCancel(r.claim)
	return r
}

func getMessage(d *backend.Delivery) *inFlightMessage { return d.Handle.(*inFlightMessage) }

func (r *reader) getPullers() []*puller {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.pullers)
}

// wakePullers starts each puller that is stopped, and wakes it if the buffer has
// capacity. The caller holds mu.
func (r *reader) wakePullers() {
	for _, p := range r.pullers {
		if p.cancel == nil && r.isActive && r.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(r.ctx)
			previous, stopped := p.stopped, make(chan struct{})
			p.cancel, p.stopped = cancel, stopped
			r.tasks.Go(func() {
				defer close(stopped)
				if previous != nil { // a Suspend timed out while the previous goroutine was draining
					<-previous
				}
				p.run(ctx)
			})
		}
		if r.getPullCount(p.recovery != nil) > 0 {
			wake.Signal(p.demand)
		}
	}
}

// getPullCount returns how many messages to pull now. The caller holds mu.
func (r *reader) getPullCount(isOrdered bool) int {
	window := r.window
	if isOrdered { // no other replica could use what is read ahead
		window = max(window, maxPullCount)
	}
	if count, bytes := r.buffer.GetUsage(); count >= window || bytes >= r.options.ReadAhead.GetLimit() || r.hasFailed.Load() {
		return 0
	}
	return min(window, cmp.Or(r.cursor.log.settings.Consumer.FetchBatchSize, maxPullCount), maxPullCount)
}

// push makes m available to Fetch. After a failure, m stays leased until Close releases it.
func (r *reader) push(m *inFlightMessage) {
	if m.formatError != nil {
		r.fail(m.formatError)
	}
	if !r.hasFailed.Load() {
		m.Handle = m
		r.buffer.Push(&m.Delivery)
	}
}

func (r *reader) fail(err error) {
	r.hasFailed.Store(true)
	r.buffer.Fail(err)
}

// revoke ends the claim. The engine then releases its deliveries and reopens the readers.
func (r *reader) revoke(cause error) {
	r.endClaim(cause)
	r.fail(cause)
	if r.options.OnRevoke != nil {
		r.options.OnRevoke()
	}
}

// Fetch implements backend.Reader.
func (r *reader) Fetch(ctx context.Context, into []*backend.Delivery, maxCount, maxBytes int) ([]*backend.Delivery, error) {
	if r.claim.Err() != nil {
		return into, context.Cause(r.claim)
	}
	r.mu.Lock()
	r.window, r.isActive = max(r.window, maxCount), true
	r.wakePullers()
	r.mu.Unlock()
	into, err := r.buffer.Fetch(ctx, into, maxCount, maxBytes)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakePullers()
	return into, err
}

// Suspend implements backend.Reader. An ordered puller continues until the buffer is
// full, because ending its pull could lose the next message in a cluster.
func (r *reader) Suspend(ctx context.Context) error {
	var stopping []chan struct{}
	r.mu.Lock()
	r.isActive = false
	for _, p := range r.pullers {
		if p.recovery == nil && p.cancel != nil {
			p.cancel()
			p.cancel, stopping = nil, append(stopping, p.stopped)
		}
	}
	r.mu.Unlock()
	for _, stopped := range stopping {
		select {
		case <-stopped:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return r.Release(ctx, r.buffer.RemoveFunc(func(d *backend.Delivery) bool { return getMessage(d).puller.recovery == nil }))
}

// Ack implements backend.Reader.
func (r *reader) Ack(_ context.Context, deliveries []*backend.Delivery) error {
	for _, d := range deliveries {
		r.source.acknowledge(getMessage(d))
	}
	return nil
}

// Release implements backend.Reader.
func (r *reader) Release(_ context.Context, deliveries []*backend.Delivery) error {
	for _, d := range deliveries {
		m := getMessage(d)
		m.puller.acks.release(m)
	}
	return nil
}

// Close implements backend.Reader.
func (r *reader) Close(ctx context.Context) (err error) {
	r.mu.Lock()
	r.stop() // under mu, so that wakePullers adds no task during Wait
	r.mu.Unlock()
	r.tasks.Wait()
	r.buffer.RemoveFunc(func(*backend.Delivery) bool { return true })
	for _, p := range r.getPullers() {
		deleteErr := p.deleter.flush(ctx, 0)
		p.acks.close()
		err = errors.Join(err, deleteErr, p.acks.confirmReplies(ctx))
	}
	r.endClaim(context.Canceled)
	return err
}
