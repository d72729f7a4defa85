package natsjetstream

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

func setKeyed(s *model.Subscription) *model.Subscription {
	s.Delivery.Order = model.Keyed
	return s
}

func TestOrderAndProgressPassToAnotherReplica(t *testing.T) {
	for name, stopReplica := range map[string]func(*testCursor){"crash": (*testCursor).crash, "stop": func(c *testCursor) { requireNoError(c, c.closeReaders()) }} {
		t.Run(name, func(t *testing.T) {
			s := startParallelServer(t)
			trigger, ordered := setKeyed(newTrigger("a", time.Hour)), backend.ReadOptions{Ordered: true}
			first, second := s.openLog(), s.openLog()
			c := first.subscribe(trigger, ordered)
			second.appendIDs(makeIDs(1, 300)...)
			all := c.fetch(backend.LogQueue, 200)
			due := time.Now().Add(time.Hour)
			c.ack(all[0], all[2])
			c.saveProgress(all[1], 3, due)
			c.waitForStats(backend.Stats{Backlog: 297, Waiting: 1})

			standby := second.subscribe(trigger, ordered)
			standby.expectNothing(quietPeriod)
			stopReplica(c)
			rest := standby.fetch(backend.LogQueue, 298)
			if expected := append([]string{"2"}, makeIDs(4, 300)...); !slices.Equal(getIDs(rest), expected) {
				t.Fatalf("got %v", getIDs(rest))
			}
			if d := rest[0]; !d.InOrder || d.Progress.Attempts != 3 || !d.Due.Equal(due) {
				t.Errorf("the event with saved progress came as %+v", d)
			}
			standby.assertProgress(0, time.Time{}, rest[1:]...)
			standby.ack(rest...)
			standby.waitForStats(backend.Stats{})
		})
	}
}

func TestChangingTheOrderLosesAndRepeatsNothing(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 400)...)
	fetched := c.fetch(backend.LogQueue, 100) // the reader has read further ahead
	due := c.failOnSchedule(fetched[0])
	c.ack(fetched[1])

	c.reopenReaders(backend.ReadOptions{Ordered: true})
	retry := c.expectEvents("1")[0]
	c.assertProgress(1, due, retry)
	if retry.InOrder {
		t.Error("an enqueued event is InOrder")
	}
	c.ack(retry)
	fetched = c.expectInOrder(makeIDs(3, 400)...)
	c.saveProgress(fetched[0], 4, due)
	c.saveProgress(fetched[397], 4, due)
	c.ack(fetched[1:397]...)

	c.reopenReaders(backend.ReadOptions{})
	fetched = c.expectEvents("3", "400")
	c.assertProgress(4, due, fetched...)
	c.ack(fetched...)
	l.waitForConsumerCount(1)
	c.waitForStats(backend.Stats{})
}

// leavePending returns a cursor without readers, and three messages that an earlier reader holds.
func leavePending(t *testing.T) (*testCursor, []jetstream.Msg) {
	t.Helper()
	s := startParallelServer(t)
	l := s.openLog()
	c := l.openCursor(setKeyed(newTrigger("a", time.Hour)))
	l.appendIDs("1", "2", "3")
	consumer, err := s.connect().Consumer(t.Context(), c.getConsumerInfo().Stream, c.getConsumerInfo().Name)
	requireNoError(t, err)
	batch, err := consumer.Fetch(3)
	requireNoError(t, err)
	var held []jetstream.Msg
	for m := range batch.Messages() {
		held = append(held, m)
	}
	return c, held
}

func TestAckOfAStalledReaderDoesNotEndRecovery(t *testing.T) {
	c, held := leavePending(t)
	renewing, stopRenewing := context.WithCancel(t.Context())
	defer stopRenewing()
	go func() {
		for wake.Sleep(renewing, time.Millisecond) {
			_ = held[1].InProgress()
		}
	}()
	c.reopenReaders(backend.ReadOptions{Ordered: true})
	c.expectNothing(time.Millisecond) // the first Fetch starts the recovery
	waitUntil(t, func() error {
		if count := c.getConsumerInfo().NumRedelivered; count < 2 {
			return fmt.Errorf("%d messages were redelivered", count)
		}
		return nil
	})
	requireNoError(t, held[0].DoubleAck(t.Context()))
	time.Sleep(2 * quietPeriod)
	stopRenewing()
	c.expectInOrder("1", "2", "3")
}

func TestReaderThatMissedASeekReturnsNoPartialSequence(t *testing.T) {
	c, held := leavePending(t)
	c.reopenReaders(backend.ReadOptions{Ordered: true})
	// Another replica seeks, and drops an event. Its notification is lost.
	requireNoError(t, backend.UpdateState(t.Context(), c.cursor.store, positionKey, func(stored []byte) ([]byte, error) {
		var p position
		err := decodeVersioned(stored, &p, positionFormat)
		p.split(1, 1, true)
		return encodePosition(&p), err
	}))
	requireNoError(t, held[1].DoubleAck(t.Context()))
	c.expectNothing(4 * quietPeriod)
	c.reopenReaders(backend.ReadOptions{Ordered: true, Seek: newSeek(1, 1)})
	c.expectInOrder("1", "2", "3")
}

func TestStandbyReadsNothingWhenARetiredConsumerIsDeleted(t *testing.T) {
	s := startParallelServer(t)
	trigger, l := setKeyed(newTrigger("a", time.Hour)), s.openLog()
	owner := l.subscribe(trigger, backend.ReadOptions{Ordered: true})
	l.appendIDs("1")
	owner.saveProgress(owner.expectInOrder("1")[0], 1, time.Now())
	options := backend.ReadOptions{Ordered: true, Seek: newSeek(1, 2)}
	owner.reopenReaders(options)
	retry := owner.expectInOrder("1")
	standby := s.openLog().subscribe(trigger, options)
	standby.expectNothing(time.Millisecond)
	owner.ack(retry...)
	l.waitForConsumerCount(1)
	l.appendIDs(makeIDs(2, 2000)...) // more than the owner reads ahead
	standby.expectNothing(3 * time.Second)
	owner.expectInOrder(makeIDs(2, 2000)...)
}
