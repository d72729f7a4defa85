package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/control"
	"backstop.dev/shared/model"
)

const (
	// editBarrierTimeout is how long a running topic makes producers wait for new
	// cursors. After that it stores their start, and they open in the background.
	editBarrierTimeout = 100 * time.Millisecond
	// openBarrierTimeout replaces it for a topic that is opening, so that a filter
	// edited during a restart applies to the first event. It also does for a volatile
	// topic, which may keep no event that no cursor needs.
	openBarrierTimeout        = 30 * time.Second
	pendingStartCheckInterval = time.Second
)

// startSubscriptions starts the subscriptions that are not running. A new cursor
// starts where the log ends now: the barriers have kept out every event that
// arrived after the edit which added it.
func (t *Topic) startSubscriptions(ctx context.Context) error {
	subscriptions, barriers := t.getSubscriptionsAndBarriers()
	if len(subscriptions) > 0 && (len(barriers) > 0 || !t.isAccepting) {
		logEnd, pending, err := t.getStarts(ctx)
		if err != nil {
			return err
		}
		for _, s := range subscriptions {
			start := pending.GetStart(s.ref)
			if start == nil {
				start = logEnd
			} else {
				t.pendingStarts[s.ref] = true
			}
			s.start(t.log, start, t.pendingShutdowns.getDone(s.ref))
		}
		t.waitForCursors(ctx, subscriptions)
		if err := t.storePendingStart(ctx, subscriptions, logEnd); err != nil {
			return err
		}
	}
	t.releaseBarriers(barriers)
	t.deletePendingStarts(ctx, subscriptions)
	return nil
}

// deferNewSubscriptions stores the start of the new subscriptions of a topic that
// must be reopened, so that their barriers block no event while it drains. If that
// fails, the barriers stay until the topic is open again.
func (t *Topic) deferNewSubscriptions(ctx context.Context) {
	subscriptions, barriers := t.getSubscriptionsAndBarriers()
	if len(barriers) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	bounds, err := t.log.GetBounds(ctx)
	if err == nil && t.storePendingStart(ctx, subscriptions, bounds.Next) == nil {
		t.releaseBarriers(barriers)
	}
}

func (t *Topic) getSubscriptionsAndBarriers() ([]*Subscription, []*chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.subscriptions, t.barriers
}

// releaseBarriers takes a prefix of t.barriers.
func (t *Topic) releaseBarriers(barriers []*chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, barrier := range barriers {
		close(*barrier)
		t.gate.barrier.CompareAndSwap(barrier, nil)
	}
	t.barriers = t.barriers[len(barriers):]
}

// getStarts returns the end of the log, and the starts that another replica or a stopped process has stored.
func (t *Topic) getStarts(ctx context.Context) (logEnd backend.Offsets, pending control.PendingStarts, err error) {
	// Producers are waiting, so this takes no reconcile slot.
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	// The end is read first. A replica that stores a start after the second read
	// accepts its events after that, and so past logEnd.
	bounds, err := t.log.GetBounds(ctx)
	if err == nil {
		pending, err = control.GetPendingStarts(ctx, t.log)
	}
	return bounds.Next, pending, err
}

// waitForCursors waits for the subscriptions to open, up to the barrier's timeout.
func (t *Topic) waitForCursors(ctx context.Context, subscriptions []*Subscription) {
	timeout := editBarrierTimeout
	if !t.isAccepting || t.isVolatile() {
		timeout = openBarrierTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, s := range subscriptions {
		// s opens after its predecessor has stopped, which may first have to append a reply.
		if t.pendingShutdowns.has(s.ref) {
			continue
		}
		if s.waitConfigured(ctx) && !t.isAccepting {
			s.waitPropagated(ctx)
		}
	}
}

// storePendingStart stores start for those of the subscriptions that have no cursor yet.
func (t *Topic) storePendingStart(ctx context.Context, subscriptions []*Subscription, start backend.Offsets) error {
	var refs []model.Ref
	for _, s := range subscriptions {
		if !s.hasCursor() {
			refs, t.pendingStarts[s.ref] = append(refs, s.ref), true
		}
	}
	if refs == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	return control.AddPendingStart(ctx, t.log, start, refs)
}

// deletePendingStarts deletes the stored starts of the subscriptions that have
// their cursors or have left the model. After a failure the supervisor calls it again.
func (t *Topic) deletePendingStarts(ctx context.Context, subscriptions []*Subscription) {
	if len(t.pendingStarts) == 0 {
		return
	}
	obsolete, remaining := maps.Clone(t.pendingStarts), map[model.Ref]bool{}
	for _, s := range subscriptions {
		if obsolete[s.ref] && !s.hasCursor() {
			delete(obsolete, s.ref)
			remaining[s.ref] = true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, appendTimeout)
	defer cancel()
	if len(obsolete) > 0 && control.DeletePendingStarts(ctx, t.log, slices.Collect(maps.Keys(obsolete))) == nil {
		t.pendingStarts = remaining
	}
}
