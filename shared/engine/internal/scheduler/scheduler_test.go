package scheduler

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

// jobList is a WorkerPool whose jobs the test finishes. Scheduler.mu guards it.
type jobList struct{ running []*Job }

func (*jobList) HasIdleWorker() bool { return true }
func (l *jobList) Run(j *Job)        { l.running = append(l.running, j) }

// simulation drives a Scheduler that has no prefetchers.
type simulation struct {
	*testing.T
	*Scheduler
	jobs   jobList
	random *rand.Rand
	// pending has each key's unsettled offsets, in order.
	pending    map[string][]int64
	claims     map[string]context.Context
	revokes    map[string]context.CancelFunc
	lastOffset int64
}

func (s *simulation) admitRandom() {
	key := fmt.Sprint("key", s.random.IntN(5))
	if s.claims[key] == nil {
		s.claims[key], s.revokes[key] = context.WithCancel(s.Context())
	}
	var b event.Builder
	for name, text := range map[string]string{"specversion": "1.0", "id": "1", "source": "/s", "type": "t", "partitionkey": key} {
		b.Set(name, text)
	}
	e, _ := b.Build(make([]byte, s.random.IntN(100)))
	s.lastOffset++
	s.pending[key] = append(s.pending[key], s.lastOffset)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admit(&backend.Delivery{Event: e, Offset: s.lastOffset, InOrder: true, Claim: s.claims[key]}, time.Now())
	s.prefetchers[backend.LogQueue].addHeld(1, e.Size())
	s.dispatch()
}

// finishRandom finishes a running job, and returns false if there is none.
func (s *simulation) finishRandom(mayFail bool) bool {
	synctest.Wait()
	if len(s.jobs.running) == 0 {
		return false
	}
	i := s.random.IntN(len(s.jobs.running))
	j, fails := s.jobs.running[i], mayFail && s.random.IntN(3) == 0
	s.jobs.running = slices.Delete(s.jobs.running, i, i+1)
	for i := range j.Items {
		item := &j.Items[i]
		key := item.Event.Key()
		switch {
		case item.Due.After(time.Now()) && item.Route == policy.ToSubscriber:
			s.Fatalf("offset %d was attempted before it was due", item.Offset)
		case item.Route == policy.ToBackend:
			item.Action = policy.Release
		case fails:
			item.Action, item.Due = policy.RetryInPlace, time.Now().Add(time.Second)
			continue
		case !item.IsRevoked() && s.pending[key][0] != item.Offset:
			s.Fatalf("offset %d of %s was delivered before %d", item.Offset, key, s.pending[key][0])
		default:
			item.Action = policy.Ack
		}
		s.pending[key] = slices.DeleteFunc(s.pending[key], func(offset int64) bool { return offset == item.Offset })
	}
	if next := s.Finish(j, func() {}); next != nil {
		s.jobs.Run(next)
	}
	return true
}

func TestKeysStayInOrderAndEveryDeliveryIsSettled(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			s := &simulation{
				T: t, random: rand.New(rand.NewPCG(seed, 0)),
				pending: map[string][]int64{}, claims: map[string]context.Context{}, revokes: map[string]context.CancelFunc{},
			}
			rules := &policy.Rules{Delivery: model.DefaultDelivery()}
			rules.Order, rules.MaxConcurrency, rules.MaxBatchSize = model.Keyed, 1+s.random.IntN(4), 1+s.random.IntN(4)
			budget := &MemoryBudget{}
			s.Scheduler = New(Options{Rules: rules, Limits: &SharedLimits{}, Budgets: [...]*MemoryBudget{budget, budget, budget}, Workers: &s.jobs})
			s.paused = false
			for step := range 500 {
				switch choice := s.random.IntN(10); {
				case step == 400 && s.revokes["key0"] != nil:
					s.revokes["key0"]()
					s.ReleaseRevoked()
				case choice < 4:
					s.admitRandom()
				case choice < 9:
					s.finishRandom(true)
				default:
					time.Sleep(300 * time.Millisecond)
					synctest.Wait()
				}
				if inFlight := s.GetInFlight(); inFlight > rules.MaxConcurrency {
					t.Fatalf("seed %d: %d requests are running, past the limit of %d", seed, inFlight, rules.MaxConcurrency)
				}
			}
			for time.Sleep(time.Minute); s.finishRandom(false); {
				time.Sleep(time.Second)
			}
			held := &s.prefetchers[backend.LogQueue]
			if held.heldCount != 0 || held.heldBytes != 0 || len(s.keyQueues) != 0 || s.ready[backend.LogQueue].byteCount != 0 {
				t.Errorf("seed %d: %d events, %d bytes and %d key queues are left; pending: %v", seed, held.heldCount, held.heldBytes, len(s.keyQueues), s.pending)
			}
		})
	}
}
