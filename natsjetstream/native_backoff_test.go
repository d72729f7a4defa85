package natsjetstream

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
)

func TestConsumerHasTheCappedSchedule(t *testing.T) {
	trigger := newTrigger("a", 0)
	trigger.Delivery.Backoff = backoff.Schedule{Retries: 100, Delay: time.Second, Max: 5 * time.Second}
	c := startParallelServer(t).openLog().subscribe(trigger, backend.ReadOptions{})
	assertArray := func(seconds ...time.Duration) {
		t.Helper()
		for i := range seconds {
			seconds[i] *= time.Second
		}
		if actual := c.getConsumerInfo().Config; !slices.Equal(actual.BackOff, seconds) || actual.MaxDeliver != -1 || !strings.Contains(actual.Durable, "shop_a_") {
			t.Errorf("consumer %s has BackOff %v and MaxDeliver %d, expected %v", actual.Durable, actual.BackOff, actual.MaxDeliver, seconds)
		}
	}
	assertArray(1, 2, 4, 5)
	for schedule, expected := range map[backoff.Schedule][]time.Duration{
		{Retries: 3, Policy: backoff.Linear, Delay: 3 * time.Second}:       {1, 3, 6},
		{Retries: 99, Delay: 250 * time.Millisecond, Max: 2 * time.Second}: {1, 1, 1, 2},
		{Retries: 0}: {5},
	} {
		edited := *trigger
		edited.Delivery.Backoff = schedule
		c.configure(&edited)
		assertArray(expected...)
	}
}

// observeSubject returns a function that returns the messages on subject since its last call.
func (s *testServer) observeSubject(subject string) func() []*nats.Msg {
	conn, received := s.connect().Conn(), make(chan *nats.Msg, 10_000)
	_, err := conn.ChanSubscribe(subject, received)
	requireNoError(s, errors.Join(err, conn.Flush()))
	return func() (messages []*nats.Msg) {
		requireNoError(s, conn.Flush())
		for len(received) > 0 {
			messages = append(messages, <-received)
		}
		return messages
	}
}

func TestArrayTimesEveryWaitWithoutNakOrCopy(t *testing.T) {
	s := startParallelServer(t)
	trigger := newTrigger("a", 0)
	trigger.Delivery.Backoff = backoff.Schedule{Retries: 5, Delay: 2 * time.Second, Max: 10 * time.Second}
	l := s.openLog()
	c := l.subscribe(trigger, backend.ReadOptions{})
	getReplies, getRecords := s.observeSubject("$JS.ACK.>"), s.observeSubject(c.cursor.getSubject(">"))
	l.appendIDs("e")
	d := c.expectEvents("e")[0]
	for i, seconds := range []time.Duration{2, 4, 8, 10, 10} {
		failedAt := time.Now()
		due := c.failOnSchedule(d)
		d = c.expectEvents("e")[0]
		c.assertProgress(i+1, due, d)
		if wait := time.Since(failedAt); wait.Truncate(time.Second) != seconds*time.Second || d.Progress.Failure.Status != 500 {
			t.Errorf("retry %d came after %v with %+v, expected %d s", i+1, wait, d.Progress.Failure, seconds)
		}
	}
	c.ack(d)
	c.waitForStats(backend.Stats{})
	replies, records := getReplies(), getRecords()
	if len(replies) < 6 || len(records) != 5 {
		t.Errorf("observed %d replies and %d records", len(replies), len(records))
	}
	for _, m := range replies {
		if bytes.HasPrefix(m.Data, nakReply) {
			t.Errorf("the server got %s", m.Data)
		}
	}
	for _, m := range records {
		if !strings.Contains(m.Subject, progressSuffix) || bytes.Contains(m.Data, d.Event.Data) {
			t.Errorf("the event was copied to %s", m.Subject)
		}
	}
}

func TestArrayTimesTheWaitAfterALeasedAttempt(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{Consumer: config.ConsumerTemplate{AckWait: toDuration(2 * time.Second)}}
	l := s.openLog()
	c := l.subscribe(newTrigger("a", 3*time.Second), backend.ReadOptions{})
	getReplies := s.observeSubject("$JS.ACK.>")
	l.appendIDs("e")
	d := c.expectEvents("e")
	time.Sleep(3500 * time.Millisecond)
	due := c.failOnSchedule(d...)
	c.assertProgress(1, due, c.expectEvents("e")...)
	replies := getReplies()
	if lateness := time.Since(due); lateness < 0 || !bytes.HasPrefix(replies[0].Data, nakReply) || !bytes.Equal(replies[len(replies)-1].Data, inProgressReply) {
		t.Errorf("the retry was %v late; the first reply is %s, and the last is %s", lateness, replies[0].Data, replies[len(replies)-1].Data)
	}
}

// It pins that the server accepts a negative delay, which cancels the array's entry.
func TestLeaseIsShorterThanALongEntryAndACrashCostsNoAttempt(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{Consumer: config.ConsumerTemplate{AckWait: toDuration(2 * time.Second)}}
	trigger := newTrigger("a", 0)
	trigger.Delivery.Backoff = backoff.Schedule{Retries: 5, Policy: backoff.Linear, Delay: time.Hour}
	l := s.openLog()
	c := l.subscribe(trigger, backend.ReadOptions{})
	l.appendIDs("e")
	due := c.failOnSchedule(c.expectEvents("e")...)
	m := getMessage(c.expectEvents("e")[0]) // the entry for this delivery is an hour
	waitUntil(t, func() error {
		m.puller.acks.mu.Lock()
		defer m.puller.acks.mu.Unlock()
		if !m.hasNakLease {
			return errors.New("the message has no lease")
		}
		return l.client.Conn.Flush()
	})
	c.crash()
	c = s.openLog().subscribe(trigger, backend.ReadOptions{})
	c.assertProgress(1, due, c.expectEvents("e")...)
}

func TestPolicyEditChangesNoRunningWait(t *testing.T) {
	s := startParallelServer(t)
	l := s.openLog()
	c := l.subscribe(newTrigger("a", 3*time.Second), backend.ReadOptions{})
	for _, editedWait := range []time.Duration{time.Hour, time.Second} {
		c.configure(newTrigger("a", 3*time.Second))
		l.appendIDs("e")
		due := c.failOnSchedule(c.expectEvents("e")...)
		s.openLog().openCursor(newTrigger("a", editedWait))
		d := c.expectEvents("e")
		if remaining := time.Until(due); remaining > 0 {
			t.Errorf("after an edit to %v, the retry came %v early", editedWait, remaining)
		}
		c.assertProgress(1, due, d...)
		c.ack(d...)
	}
}

func TestWaitsUnderTheMinimumEntryKeepTheirProgress(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", 50*time.Millisecond), backend.ReadOptions{})
	l.appendIDs("e")
	d := c.expectEvents("e")
	for attempts := 1; attempts < 8; attempts++ {
		due := c.failOnSchedule(d...)
		d = c.expectEvents("e")
		c.assertProgress(attempts, due, d...)
	}
}

func TestHoldingAndStoppingCostNoAttempt(t *testing.T) {
	s := startParallelServer(t)
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Second), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 30)...)
	held := c.fetch(backend.LogQueue, 10) // and more are prefetched
	time.Sleep(2500 * time.Millisecond)
	c.ack(held[:3]...)
	requireNoError(t, c.readers[backend.LogQueue].Release(t.Context(), held[3:4]))
	for range 3 {
		c.reopenReaders(backend.ReadOptions{})
		c.assertProgress(0, time.Time{}, c.expectEvents(makeIDs(4, 30)...)...)
	}
	c.waitForStats(backend.Stats{Backlog: 27})
}

func TestRetriesBeyondTheNativeLimitAreCopied(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", 10*time.Minute), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 2000)...)
	for range 10 {
		c.failOnSchedule(c.fetch(backend.LogQueue, 200)...)
	}
	l.appendIDs("healthy")
	c.expectAndAck("healthy")
	c.waitForStats(backend.Stats{Waiting: 2000})
	if pending := c.getConsumerInfo().NumAckPending; pending != maxNativeRetries {
		t.Errorf("%d are pending in the consumer", pending)
	}
}

// The server stores a pending message's time in whole seconds.
func TestDueTimesSurviveAServerRestart(t *testing.T) {
	s := startParallelServer(t)
	trigger := newTrigger("a", 4*time.Second)
	l := s.openLog()
	survivor, closed := l.subscribe(trigger, backend.ReadOptions{}), l.subscribe(newTrigger("b", 4*time.Second), backend.ReadOptions{})
	l.appendIDs("e")
	a, b := survivor.expectEvents("e"), closed.expectEvents("e")
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1800 * time.Millisecond)))
	dueA, dueB := survivor.failOnSchedule(a...), closed.failOnSchedule(b...)
	requireNoError(t, closed.closeReaders())
	time.Sleep(quietPeriod)
	s.stop()
	s.start()
	reopened := s.openLog().subscribe(newTrigger("b", 4*time.Second), backend.ReadOptions{})
	reopened.assertProgress(1, dueB, reopened.expectEvents("e")...)
	survivor.assertProgress(1, dueA, survivor.expectEvents("e")...)
}

func TestRetryIsCopiedWhileTheConsumerHasABacklog(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Second), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 2*maxUnreadCount)...)
	due := c.failOnSchedule(c.expectEvents("1")...)
	c.assertProgress(1, due, c.expectFrom(backend.Retries, "1")...)
}

func TestSuspendedReaderLeavesEventsInTheBacklog(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	c.expectNothing(quietPeriod) // a pull is now outstanding
	requireNoError(t, c.readers[backend.LogQueue].Suspend(t.Context()))
	l.appendIDs(makeIDs(1, 20)...)
	time.Sleep(quietPeriod)
	if info := c.getConsumerInfo(); info.NumAckPending != 0 || info.NumPending != 20 {
		t.Errorf("the server has delivered %d events, and %d are unread", info.NumAckPending, info.NumPending)
	}
	c.expectAndAck(makeIDs(1, 20)...)
}

func TestRetriesThatAreAlwaysDueDoNotStarveFirstAttempts(t *testing.T) {
	l := startParallelServer(t).openLog()
	trigger := newTrigger("a", time.Millisecond)
	trigger.Delivery.Backoff.Retries = 1 << 30
	c := l.subscribe(trigger, backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 60)...)
	c.failOnSchedule(c.fetch(backend.LogQueue, 60)...)
	c.reopenReaders(backend.ReadOptions{}) // this resets the window of 60
	l.appendIDs("first attempt")
	waitUntil(t, func() error {
		d := c.fetch(backend.LogQueue, 1)
		if getIDs(d)[0] == "first attempt" {
			return nil
		}
		c.failOnSchedule(d...)
		return errors.New("only retries were fetched")
	})
}
