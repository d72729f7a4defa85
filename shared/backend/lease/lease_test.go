package lease

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
)

// sharedValue is the stored value of Key.
type sharedValue struct {
	mu       sync.Mutex
	value    []byte
	revision backend.Revision
}

// replica competes for the lease, through a store that can fail or hang.
type replica struct {
	*sharedValue
	isFailing, isHanging atomic.Bool
	acquiredAt, lostAt   atomic.Pointer[time.Time]
	stop                 func()
}

func (r *replica) injectError(ctx context.Context) error {
	if r.isHanging.Load() {
		<-ctx.Done()
	}
	if r.isFailing.Load() {
		return errors.New("injected error")
	}
	return ctx.Err()
}

func (r *replica) Get(ctx context.Context, _ string) ([]byte, backend.Revision, error) {
	if err := r.injectError(ctx); err != nil {
		return nil, 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.value, r.revision, nil
}

func (r *replica) Put(_ context.Context, _ string, value []byte, expected backend.Revision) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if expected != r.revision {
		return backend.ErrConflict
	}
	r.value = value
	r.revision++
	return nil
}

func (r *replica) Watch() <-chan struct{} { return nil }

func startReplica(t *testing.T, stored *sharedValue, id string) *replica {
	r := &replica{sharedValue: stored}
	ctx, cancel := context.WithCancel(t.Context())
	var holder sync.WaitGroup
	holder.Go(func() {
		err := Hold(ctx, r, id, func() { r.acquiredAt.Store(new(time.Now())) })
		if errors.Is(err, ErrLost) {
			r.lostAt.Store(new(time.Now()))
		} else if err != nil {
			t.Errorf("Hold returned %v", err)
		}
	})
	r.stop = func() {
		cancel()
		holder.Wait()
	}
	t.Cleanup(r.stop)
	synctest.Wait()
	return r
}

func TestHolderKeepsLeaseThroughShortOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored sharedValue
		first, second := startReplica(t, &stored, "first"), startReplica(t, &stored, "second")
		first.isFailing.Store(true)
		time.Sleep(3500 * time.Millisecond)
		first.isFailing.Store(false)
		time.Sleep(time.Hour)
		if first.acquiredAt.Load() == nil || first.lostAt.Load() != nil || second.acquiredAt.Load() != nil {
			t.Errorf("first lost the lease at %v, and second acquired it at %v", first.lostAt.Load(), second.acquiredAt.Load())
		}
	})
}

func TestHolderLosesLeaseBeforeTakeover(t *testing.T) {
	for _, outage := range []string{"failing", "hanging"} {
		t.Run(outage, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var stored sharedValue
				first, second := startReplica(t, &stored, "first"), startReplica(t, &stored, "second")
				time.Sleep(10100 * time.Millisecond)
				first.isFailing.Store(outage == "failing")
				first.isHanging.Store(outage == "hanging")
				time.Sleep(term + 2*renewInterval)
				lostAt, acquiredAt := first.lostAt.Load(), second.acquiredAt.Load()
				if lostAt == nil || acquiredAt == nil || acquiredAt.Sub(*lostAt) < renewInterval {
					t.Errorf("first lost the lease at %v, and second acquired it at %v", lostAt, acquiredAt)
				}
			})
		})
	}
}

func TestReleaseByHolderAllowsImmediateTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored sharedValue
		first, second := startReplica(t, &stored, "first"), startReplica(t, &stored, "second")
		first.stop()
		for _, id := range []string{"other", "first"} {
			if err := Release(t.Context(), first, id); err != nil {
				t.Fatal(err)
			}
			time.Sleep(renewInterval)
			if acquired := second.acquiredAt.Load() != nil; acquired != (id == "first") {
				t.Errorf("after Release by %s, second acquired the lease: %v", id, acquired)
			}
		}
	})
}

func TestStoredHolderAcquiresAtOnceAndDetectsTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored := sharedValue{value: []byte("first"), revision: 7}
		first := startReplica(t, &stored, "first")
		if first.acquiredAt.Load() == nil {
			t.Fatal("the stored holder did not acquire the lease at once")
		}
		if err := first.Put(t.Context(), Key, []byte("second"), 8); err != nil {
			t.Fatal(err)
		}
		time.Sleep(renewInterval)
		synctest.Wait()
		if first.lostAt.Load() == nil {
			t.Error("first did not detect the takeover")
		}
	})
}
