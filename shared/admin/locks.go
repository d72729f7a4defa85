package admin

import (
	"context"
	"sync"

	"backstop.dev/shared/engine"
)

// subscriptionLocks is a mutex per subscription, whose lock can be canceled.
type subscriptionLocks struct {
	// holders maps each locked *engine.Subscription to a channel that unlock closes.
	holders sync.Map
}

func (l *subscriptionLocks) lock(ctx context.Context, s *engine.Subscription) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		holderReleased, held := l.holders.LoadOrStore(s, released)
		if !held {
			return func() {
				l.holders.Delete(s)
				close(released)
			}, nil
		}
		select {
		case <-holderReleased.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
