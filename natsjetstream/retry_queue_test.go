package natsjetstream

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

func subscribeEmbedded(t *testing.T, dir string, settings config.Settings) (l testLog, c *testCursor, stop func()) {
	b := newBackend(t, Options{DataDir: dir})
	l = openLog(t, b, model.Topic{Ref: testTopic, Settings: settings})
	c = l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	return l, c, func() { requireNoError(t, errors.Join(c.closeReaders(), l.Close(t.Context()), b.Close(t.Context()))) }
}

// enqueueCopies gives delivery i a wait of first+i*step, and returns the due times by ID.
func (c *testCursor) enqueueCopies(first, step time.Duration, deliveries ...*backend.Delivery) map[string]time.Time {
	c.Helper()
	dueTimes := map[string]time.Time{}
	for i, d := range deliveries {
		d.Due, d.Progress.Attempts = time.Now().Add(first+time.Duration(i)*step), 3
		dueTimes[d.Event.Get("id")] = d.Due
	}
	c.enqueue(deliveries...)
	return dueTimes
}

// expectCopies acknowledges each of the events, which must come once, intact and at most MaxLead early.
func (c *testCursor) expectCopies(dueTimes map[string]time.Time) {
	c.Helper()
	for len(dueTimes) > 0 {
		for _, d := range c.fetch(backend.Retries, min(len(dueTimes), 100)) {
			id := d.Event.Get("id")
			due, isExpected := dueTimes[id]
			if !isExpected || time.Until(due) > backend.MaxLead || !d.Due.Equal(due) || d.Progress.Attempts != 3 || string(d.Event.Data) != "data of "+id {
				c.Fatalf("%s, which is due in %v, came as %+v", id, time.Until(due), d)
			}
			delete(dueTimes, id)
			c.ack(d)
		}
	}
}

func TestCopiesShareDelayBuckets(t *testing.T) {
	t.Parallel()
	const count = 3 * client.MaxBatchSize
	l, c, _ := subscribeEmbedded(t, t.TempDir(), config.Settings{})
	l.appendIDs("never")
	c.enqueueCopies(backoff.Forever, 0, c.expectEvents("never")...)
	l.appendIDs(makeIDs(1, count)...)
	dueTimes := c.enqueueCopies(4*time.Second, bucketWidth/count, c.fetch(backend.LogQueue, count)...)
	info, err := l.state.getInfo(t.Context(), jetstream.WithSubjectFilter(c.cursor.getSubject(">")))
	requireNoError(t, err)
	if len(info.State.Subjects) > 4 {
		t.Errorf("the subjects are %v", info.State.Subjects)
	}
	l.appendIDs("sooner")
	dueTimes["sooner"] = c.enqueueCopies(time.Second, 0, c.expectEvents("sooner")...)["sooner"]
	c.expectCopies(dueTimes)
	c.expectNothing(quietPeriod)
	c.waitForStats(backend.Stats{Waiting: 1})
}

func TestDelayBucketsSurviveARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	l, c, stop := subscribeEmbedded(t, dir, config.Settings{})
	l.appendIDs(makeIDs(1, 40)...)
	dueTimes := c.enqueueCopies(time.Second, 50*time.Millisecond, c.fetch(backend.LogQueue, 40)...)
	stop()
	time.Sleep(time.Second) // some are now overdue
	_, c, _ = subscribeEmbedded(t, dir, config.Settings{})
	c.expectCopies(dueTimes)
	c.waitForStats(backend.Stats{})
}

func TestOtherReplicasMoveTheBucketsOfACrashedOneOnce(t *testing.T) {
	s := startParallelServer(t)
	startedAt := time.Now()
	trigger, l := newTrigger("a", time.Hour), s.openLog()
	crashing, reading := l.subscribe(trigger, backend.ReadOptions{}), s.openLog().subscribe(trigger, backend.ReadOptions{})
	s.openLog().subscribe(trigger, backend.ReadOptions{}) // it moves buckets, and fetches nothing
	l.appendIDs(makeIDs(1, 3000)...)
	dueTimes := crashing.enqueueCopies(2*time.Second, time.Millisecond/3, crashing.fetch(backend.LogQueue, 3000)...)
	crashing.waitForStats(backend.Stats{Waiting: 3000})
	crashing.crash()
	reading.expectCopies(dueTimes)
	if elapsed := time.Since(startedAt); elapsed >= resyncInterval {
		t.Errorf("the copies came after %v, so a resync may have found the buckets", elapsed)
	}
	reading.expectNothing(quietPeriod)
	reading.waitForStats(backend.Stats{})
}

func TestLegacyScheduledMessageIsCountedAndFires(t *testing.T) {
	s := startParallelServer(t)
	l, js := s.openLog(), s.connect()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	legacy := *l.state.handle.Load().config
	legacy.AllowMsgSchedules = true
	_, err := js.UpdateStream(t.Context(), legacy)
	requireNoError(t, err)
	due := time.Now().Add(2 * time.Second)
	m := encodeEvent(c.cursor.getSubject("wait.1-1"), newEvent("e"))
	m.Header.Set(retryStateHeader, string(encodeValue(retryState{Due: due, Progress: backend.Progress{Attempts: 3}})))
	_, err = js.PublishMsg(t.Context(), m, jetstream.WithScheduleAt(due), jetstream.WithScheduleTarget(c.cursor.getSubject("due.retry")))
	requireNoError(t, err)
	c.waitForStats(backend.Stats{Waiting: 1})
	c.expectCopies(map[string]time.Time{"e": due})
	c.waitForStats(backend.Stats{})
}

// It pins that the server stores a delayed nak, and not a plain one.
func TestReleasedEventsDoNotWaitForTheirLeaseAfterARestart(t *testing.T) {
	t.Parallel()
	dir, settings := t.TempDir(), config.Settings{Consumer: config.ConsumerTemplate{AckWait: toDuration(time.Hour)}}
	l, c, stop := subscribeEmbedded(t, dir, settings)
	l.appendIDs("copy", "first attempt")
	dueTimes := c.enqueueCopies(0, 0, c.expectEvents("copy", "first attempt")[0])
	c.expectFrom(backend.Retries, "copy")
	stop()
	_, c, _ = subscribeEmbedded(t, dir, settings)
	c.expectCopies(dueTimes)
	c.expectAndAck("first attempt")
}

func TestMessageIsCopiedOnceThoughItsAckIsLost(t *testing.T) {
	l := startParallelServer(t).openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.appendIDs("e")
	d := c.expectEvents("e")[0]
	for range 2 {
		m := getMessage(d)
		m.puller.acks.mu.Lock()
		m.isSettled = false
		m.puller.acks.mu.Unlock()
		c.park(d)
	}
	c.waitForStats(backend.Stats{Parked: 1})
}

func TestPurgeDeletesOnlyAcknowledgedCopies(t *testing.T) {
	t.Parallel()
	l, c, _ := subscribeEmbedded(t, t.TempDir(), config.Settings{})
	purges, err := l.client.Conn.SubscribeSync(server.JSApiPrefix + ".STREAM.PURGE.*")
	requireNoError(t, err)
	l.appendIDs(makeIDs(1, 600)...)
	for chunk := range slices.Chunk(c.fetch(backend.LogQueue, 600), 100) {
		c.enqueueCopies(0, 0, chunk...)
		requireNoError(t, backend.UpdateState(t.Context(), c.cursor.store, backend.ControlKey, func(old []byte) ([]byte, error) { return append(old, 'x'), nil }))
	}
	copies := c.fetch(backend.Retries, 600)
	slices.SortFunc(copies, func(a, b *backend.Delivery) int { return compareSequences(getMessage(a), getMessage(b)) })
	// The engine still holds one. The reader forgets another, as if a crashed replica had it.
	held, forgotten := copies[450], getMessage(copies[250])
	forgotten.puller.acks.mu.Lock()
	delete(forgotten.puller.acks.messages, forgotten.messageID)
	forgotten.puller.acks.mu.Unlock()
	c.ack(slices.Concat(copies[:250], copies[251:450], copies[451:])...)
	if _, err := purges.NextMsg(testTimeout); err != nil {
		t.Fatal("no purge: ", err)
	}
	c.waitForStats(backend.Stats{Waiting: 2})
	c.ack(c.expectFrom(backend.Retries, forgotten.Event.Get("id"))...)
	requireNoError(t, c.readers[backend.Retries].Release(t.Context(), []*backend.Delivery{held}))
	c.ack(c.expectFrom(backend.Retries, held.Event.Get("id"))...)
	c.expectNothing(quietPeriod)
	c.waitForStats(backend.Stats{})
}

func TestNoBucketIsMovedMoreThanMaxLeadBeforeItsCopiesAreDue(t *testing.T) {
	e, _ := backend.WrapMalformed(func(func(string, string) bool) {}, nil, backend.ErrNotFound)
	for wait := time.Second; wait < time.Minute; wait += 77 * time.Millisecond {
		d := &backend.Delivery{Event: e, Due: time.Now().Add(wait)}
		start := time.UnixMilli(getBucketStart(d))
		if lead := d.Due.Sub(start); lead < 0 || lead+2*minMoveLead > backend.MaxLead {
			t.Fatalf("the bucket for a wait of %s starts %s before it ends", wait, lead)
		}
	}
}
