package natsjetstream

import (
	"bytes"
	"testing"
	"time"

	"backstop.dev/shared/backend"
)

func TestSeekKeepsEarlierRetriesAndHappensOnce(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", 2*time.Second), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 6)...)
	all := c.expectEvents(makeIDs(1, 6)...)
	due := c.failOnSchedule(all[0], all[4])
	c.ack(all[1], all[2], all[3], all[5])

	c.reopenReaders(backend.ReadOptions{Seek: newSeek(1, 4)})
	for _, d := range c.expectEvents("1", "4", "5", "6") {
		if d.Offset == 1 {
			c.assertProgress(1, due, d)
		} else if d.Epoch != 1 || d.Progress.Attempts != 0 {
			t.Errorf("replayed as %+v", d)
		}
		c.ack(d)
	}
	c.reopenReaders(backend.ReadOptions{Seek: newSeek(1, 4)})
	c.expectNothing(quietPeriod)
	l.waitForConsumerCount(1)
	c.waitForStats(backend.Stats{})
}

func TestSeekFencesAReplicaThatHasNotSeenIt(t *testing.T) {
	s := startParallelServer(t)
	l, trigger := s.openLog(), newTrigger("a", time.Second)
	stale := s.openLog().subscribe(trigger, backend.ReadOptions{})
	l.appendIDs("1", "2")
	stale.expectAndAck("1", "2")
	c := l.subscribe(trigger, backend.ReadOptions{Seek: newSeek(1, 2)})
	l.appendIDs("3")
	stale.expectNothing(quietPeriod)
	stale.reopenReaders(backend.ReadOptions{})
	stale.expectNothing(quietPeriod)
	c.expectAndAck("2", "3")
}

func TestSeekForwardSkipsReleasedEvents(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Second), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 20)...)
	c.fetch(backend.LogQueue, 5)
	c.reopenReaders(backend.ReadOptions{Seek: newSeek(1, 20)})
	c.expectAndAck("20")
	c.expectNothing(quietPeriod)
	c.waitForStats(backend.Stats{})
}

func TestEndStopsFirstAttemptsButNotEarlierRetries(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Second), backend.ReadOptions{End: backend.Offsets{3}})
	l.appendIDs(makeIDs(1, 500)...)
	due := c.failOnSchedule(c.expectEvents("1", "2")...)
	again := c.expectEvents("1", "2")
	c.assertProgress(1, due, again...)
	c.ack(again...)
	c.expectNothing(quietPeriod)
	c.waitForStats(backend.Stats{Backlog: 498, PastEnd: 498})

	c.reopenReaders(backend.ReadOptions{})
	rest := c.expectEvents(makeIDs(3, 500)...)
	c.assertProgress(0, time.Time{}, rest...)
	c.ack(rest...)

	c.reopenReaders(backend.ReadOptions{End: backend.Offsets{100}}) // already past
	l.appendIDs("501")
	c.expectNothing(quietPeriod)
	c.reopenReaders(backend.ReadOptions{})
	c.expectAndAck("501")
	c.expectNothing(quietPeriod)
}

func TestReplayDeletesSupersededRetries(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 600)...)
	c.failOnSchedule(c.fetch(backend.LogQueue, 600)...) // natively and as copies
	for epoch, to := range []int64{551, 101, 1} {
		c.waitForStats(backend.Stats{Waiting: 600})
		c.reopenReaders(backend.ReadOptions{Seek: newSeek(int64(epoch+1), to)})
		c.waitForStats(backend.Stats{Waiting: to - 1, Backlog: 601 - to})
		c.failOnSchedule(c.expectEvents(makeIDs(int(to), 600)...)...)
	}
	l.waitForConsumerCount(1)
}

// Before format 3 a native retry had no record, and its delivery count gave its attempts.
func TestLegacyPendingMessagesKeepTheirAttempts(t *testing.T) {
	s := startParallelServer(t)
	l := s.openLog()
	c := l.openCursor(newTrigger("a", 2*time.Second))
	l.appendIDs("retried", "unread")
	consumer, err := s.connect().Consumer(t.Context(), c.getConsumerInfo().Stream, c.getConsumerInfo().Name)
	requireNoError(t, err)
	m, err := consumer.Next()
	requireNoError(t, err)
	requireNoError(t, m.Nak())
	requireNoError(t, backend.UpdateState(t.Context(), c.cursor.store, positionKey, func(stored []byte) ([]byte, error) {
		return bytes.ReplaceAll(stored, []byte(`,"records":true`), nil), nil
	}))
	released := encodeEvent(c.cursor.getSubject(legacyFreshSuffix), newEvent("released"))
	released.Header.Set(retryStateHeader, `{"version":1,"value":{"offset":7}}`)
	_, err = s.connect().PublishMsg(t.Context(), released)
	requireNoError(t, err)

	c = s.openLog().subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	c.waitForStats(backend.Stats{Backlog: 2, Waiting: 1})
	c.expectAndAck("unread")
	for _, d := range c.expectFrom(backend.Retries, "released", "retried") {
		if expected := map[string]int{"retried": 1}[d.Event.Get("id")]; d.Progress.Attempts != expected {
			t.Errorf("%s has %d attempts, expected %d", d.Event.Get("id"), d.Progress.Attempts, expected)
		}
		c.ack(d)
	}
	l.waitForConsumerCount(1)
	c.waitForStats(backend.Stats{})
}
