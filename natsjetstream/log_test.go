package natsjetstream

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

func (l testLog) waitForFirstOffset(expected int64) {
	l.Helper()
	waitUntil(l.T, func() error {
		bounds, err := l.GetBounds(l.Context())
		if err == nil && bounds.First[0] != expected {
			return fmt.Errorf("the first offset is %d, expected %d", bounds.First[0], expected)
		}
		return err
	})
}

func (l testLog) appendWhenAvailable(id string) {
	l.Helper()
	waitUntil(l.T, func() error { return l.Append(l.Context(), []*event.Event{newEvent(id)}) })
}

func TestTrimmingKeepsPendingAndParkedEvents(t *testing.T) {
	s := startParallelServer(t)
	s.history = 200 * time.Millisecond
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.subscribe(newTrigger("idle", time.Hour, "type", "none"), backend.ReadOptions{})
	l.appendIDs("1", "2", "3", "4")
	all := c.fetch(backend.LogQueue, 4)
	c.park(all[0])
	c.ack(all[1], all[3])
	l.waitForFirstOffset(3)
	time.Sleep(quietPeriod)
	l.waitForFirstOffset(3)
	c.ack(all[2])
	l.waitForFirstOffset(5)
	if parked := c.listParked(); len(parked) != 1 || string(parked[0].Event.Data) != "data of 1" {
		t.Errorf("parked: %v", parked)
	}
}

func TestTrimmingWaitsForSubscriptionsThatHaveOnlyAStart(t *testing.T) {
	s := startParallelServer(t)
	s.history = 200 * time.Millisecond
	l := s.openLog()
	setStarts := func(value string) {
		requireNoError(t, backend.UpdateState(t.Context(), l.store, "start", func([]byte) ([]byte, error) { return []byte(value), nil }))
	}
	setStarts(`{"version":1,"edits":[{}]}`)
	l.appendIDs("1")
	time.Sleep(2 * quietPeriod)
	l.waitForFirstOffset(1)
	setStarts(`{"version":1}`)
	l.waitForFirstOffset(2)
}

func TestStreamLimitIsReportedAndSparesRetries(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{Stream: config.Stream{Config: config.StreamConfig{MaxMsgs: 10}}}
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.appendIDs("retried")
	c.failOnSchedule(c.expectEvents("retried")...)
	requireNoError(t, c.closeReaders())
	c.waitForStats(backend.Stats{Waiting: 1})
	l.appendIDs(makeIDs(1, 9)...)
	c.waitForStats(backend.Stats{Waiting: 1, Backlog: 9})
	l.appendIDs(makeIDs(10, 25)...)
	c.waitForStats(backend.Stats{Waiting: 1, Backlog: 10, Lost: 15})
	bounds, err := l.GetBounds(t.Context())
	if expected := (backend.Retention{Capacity: []int64{10}, CapacitySetting: "the stream's maxMsgs of 10"}); err != nil || !reflect.DeepEqual(bounds.Retention, expected) {
		t.Errorf("the retention is %+v with error %v", bounds.Retention, err)
	}
}

func TestAppendReportsTooLargeAndFull(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{Stream: config.Stream{Config: config.StreamConfig{MaxMsgs: 2, Discard: "New"}}}
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	large := newEvent("large", "filler", strings.Repeat("x", 32<<10))
	large.Data = make([]byte, 1<<20-35<<10)
	if err := l.Append(t.Context(), []*event.Event{newEvent("with it"), large}); !errors.Is(err, backend.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	large.Data = large.Data[:1_000_000]
	l.appendEvents(large, newEvent("2"))
	if err := l.Append(t.Context(), []*event.Event{newEvent("3")}); !errors.Is(err, backend.ErrFull) {
		t.Errorf("got %v", err)
	}
	d := c.expectEvents("large", "2")[0]
	d.Progress.Failure = &backend.Failure{Response: make([]byte, backend.MaxProgressBytes*2/3)}
	c.park(d)
	if parked := c.listParked(); len(parked[0].Event.Data) != 1_000_000 {
		t.Errorf("parked %d bytes", len(parked[0].Event.Data))
	}
}

func TestMalformedRecordsAreReturnedAndCanBeParked(t *testing.T) {
	s := startParallelServer(t)
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Hour, "type", "plain"), backend.ReadOptions{})
	for _, m := range []*nats.Msg{
		{Subject: l.subjectPrefix + "_", Data: []byte("not an event")},
		{Subject: l.subjectPrefix + "_", Data: make([]byte, 1<<20)}, // too large to copy
		{Subject: c.cursor.getSubject("due.retry"), Data: []byte("not a copy")},
	} {
		_, err := s.connect().PublishMsg(t.Context(), m)
		requireNoError(t, err)
	}
	l.appendIDs("after")
	c.park(append(c.fetch(backend.LogQueue, 2), c.fetch(backend.Retries, 1)...)...)
	c.expectAndAck("after")
	c.waitForStats(backend.Stats{Parked: 3})
	for _, p := range c.listParked() {
		if !p.Progress.IsMalformed() {
			t.Errorf("parked as %+v", p.Progress.Failure)
		}
	}
}

func TestNewerFormatIsRefusedAndLeftInPlace(t *testing.T) {
	s := startParallelServer(t)
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.appendIDs("before")
	newerCopy := encodeEvent(c.cursor.getSubject("due.retry"), newEvent("copy"))
	newerCopy.Header.Set(retryStateHeader, `{"version":2,"value":[]}`)
	for _, m := range []*nats.Msg{newerCopy, {Subject: l.subjectPrefix + "_", Header: nats.Header{"ce-specversion": {"1.0"}, "backstop-event": {"2 0 0"}}}} {
		_, err := s.connect().PublishMsg(t.Context(), m)
		requireNoError(t, err)
	}
	l.appendIDs("after")
	c.expectAndAck("before")
	for range 2 {
		for _, reader := range c.readers {
			if fetched, err := reader.Fetch(t.Context(), nil, 10, 1<<20); !errors.Is(err, backend.ErrNewerFormat) {
				t.Fatalf("got %v and error %v", getIDs(fetched), err)
			}
		}
		c.reopenReaders(backend.ReadOptions{})
	}
	c.waitForStats(backend.Stats{Backlog: 2, Waiting: 1})
}

func TestParkedDeleteAffectsOnlyItsIDs(t *testing.T) {
	l := startParallelServer(t).openLog()
	c, other := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{}), l.subscribe(newTrigger("b", time.Hour), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 100)...)
	other.park(other.fetch(backend.LogQueue, 100)...)
	c.park(c.fetch(backend.LogQueue, 100)...)
	store := c.cursor.ParkedStore()
	for _, id := range []string{other.listParked()[0].ID, "1", "0", "x", "99999"} {
		if _, err := store.Get(t.Context(), id); !errors.Is(err, backend.ErrNotFound) {
			t.Errorf("ID %s: %v", id, err)
		}
	}
	var ids []string
	for _, p := range c.listParked() {
		ids = append(ids, p.ID)
	}
	for range 2 {
		requireNoError(t, store.Delete(t.Context(), slices.Concat(ids[:30], ids[31:])))
	}
	if remaining, err := store.Get(t.Context(), ids[30]); err != nil || remaining.Event.Get("id") != "31" {
		t.Errorf("got %v, %v", remaining, err)
	}
	c.waitForStats(backend.Stats{Parked: 1})
	other.waitForStats(backend.Stats{Parked: 100})
}

// It pins how newStreamHandle turns off the direct gets of nats.go.
func TestStateIsReadFromTheLeader(t *testing.T) {
	s := startParallelServer(t)
	l, observer := s.openLog(), s.connect().Conn()
	requests, err := observer.SubscribeSync("$JS.API.STREAM.MSG.GET." + l.state.name)
	requireNoError(t, errors.Join(err, observer.Flush()))
	_, _, err = l.StateStore().Get(t.Context(), "key")
	requireNoError(t, err)
	if m, err := requests.NextMsg(testTimeout); err != nil || !strings.Contains(string(m.Data), "value.topic.key") {
		t.Errorf("got the request %v and error %v", m, err)
	}
}

func TestRemoveDeletesOneCursorOrTheTopic(t *testing.T) {
	s := startParallelServer(t)
	l, b := s.openLog(), s.newBackend()
	a, kept := newTrigger("a", time.Hour), newTrigger("kept", time.Hour)
	c, other := l.subscribe(a, backend.ReadOptions{}), l.subscribe(kept, backend.ReadOptions{})
	l.appendIDs("1", "2")
	c.park(c.fetch(backend.LogQueue, 1)...)
	requireNoError(t, c.closeReaders())
	requireNoError(t, c.cursor.Close(t.Context()))
	assertListed := func(expected ...string) {
		t.Helper()
		stored, err := b.List(t.Context())
		requireNoError(t, err)
		var got []string
		for _, item := range stored {
			got = append(got, cmp.Or(item.Subscription, &item.Topic).Name)
		}
		if !slices.Equal(got, expected) {
			t.Fatalf("listed %v, expected %v", got, expected)
		}
	}
	assertListed("orders", "a", "kept")
	requireNoError(t, b.Remove(t.Context(), backend.Stored{Topic: testTopic, Subscription: &a.Ref}))
	assertListed("orders", "kept")
	other.expectAndAck("1", "2")
	again := l.subscribe(a, backend.ReadOptions{})
	again.waitForStats(backend.Stats{})

	requireNoError(t, errors.Join(again.closeReaders(), other.closeReaders(), l.Close(t.Context())))
	requireNoError(t, b.RemoveFrom(t.Context(), &s.topic, nil))
	requireNoError(t, b.Remove(t.Context(), backend.Stored{Topic: testTopic}))
	for name := range s.connect().StreamNames(t.Context()).Name() {
		t.Errorf("stream %s remains", name)
	}
}

func TestEventingNatssStreamIsAdopted(t *testing.T) {
	s := startParallelServer(t)
	js, ctx := s.connect(), t.Context()
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "KN_BROKER_SHOP__ORDERS", Subjects: []string{"shop.orders._knative_broker.>"}, MaxMsgs: 1000})
	requireNoError(t, err)
	publish := func(id, kind string) {
		body := `{"specversion":"1.0","id":"` + id + `","source":"s","type":"` + kind + `","data":{"n":12345678901234567890}}`
		_, err := js.Publish(ctx, "shop.orders._knative_broker.events", []byte(body), jetstream.WithMsgID(id))
		requireNoError(t, err)
	}
	publish("before the Trigger", "plain")
	old, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "KN_TRIGGER_0A1B2C", DeliverPolicy: jetstream.DeliverNewPolicy})
	requireNoError(t, err)
	for _, id := range []string{"acked", "in flight", "unread"} {
		publish(id, "plain")
	}
	publish("filtered", "other")
	m, err := old.Next()
	requireNoError(t, err)
	requireNoError(t, m.DoubleAck(ctx))
	_, err = old.Next()
	requireNoError(t, err)
	_, err = stream.CreatePushConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "KN_TRIGGER_FF", DeliverSubject: "pushed", DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 4,
	})
	requireNoError(t, err)

	trigger := newTrigger("a", time.Hour, "type", "plain")
	trigger.UID = "0a1b-2c"
	l := s.openLog()
	c := l.subscribe(trigger, backend.ReadOptions{})
	l.appendIDs("ours")
	publish("theirs", "plain")
	d := c.expectEvents("in flight", "unread", "ours", "theirs")[0]
	if string(d.Event.Data) != `{"n":12345678901234567890}` || d.Event.Accepted.IsZero() {
		t.Errorf("read %+v", d.Event)
	}

	pushTrigger := newTrigger("b", time.Hour, "type", "plain")
	pushTrigger.UID = "ff"
	fromPush := l.subscribe(pushTrigger, backend.ReadOptions{})
	fromPush.expectEvents("unread", "ours", "theirs")

	requireNoError(t, errors.Join(c.closeReaders(), fromPush.closeReaders(), l.Close(ctx), s.newBackend().Remove(ctx, backend.Stored{Topic: testTopic})))
	if info, err := stream.Info(ctx); err != nil || info.State.Msgs != 7 || info.State.Consumers != 2 || info.Config.MaxMsgs != 1000 {
		t.Errorf("the user's stream is now %+v, %v", info, err)
	}
}

func TestUnusableStreamsAreRefused(t *testing.T) {
	s := startParallelServer(t)
	js, l := s.connect(), s.openLog()
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "QUEUE", Retention: jetstream.WorkQueuePolicy})
	requireNoError(t, err)
	for name, text := range map[string]string{"QUEUE": "work-queue", l.getStreamConfig().Name: "belongs to Broker shop/orders"} {
		_, err = s.newBackend().Open(t.Context(), &model.Topic{Ref: model.Ref{Name: "other"}, Settings: config.Settings{Stream: config.Stream{OverrideName: name}}})
		assertErrorContains(t, err, text)
	}
	stream, err := js.Stream(t.Context(), l.getStreamConfig().Name)
	requireNoError(t, err)
	newer := stream.CachedInfo().Config
	newer.Metadata[metaFormat] = "4"
	_, err = js.UpdateStream(t.Context(), newer)
	requireNoError(t, err)
	_, err = s.newBackend().Open(t.Context(), &s.topic)
	assertErrorContains(t, err, "stored in format 4")
	assertErrorContains(t, decodeValue([]byte(`{"version":2,"value":[]}`), new(position)), "stored in format 2")
}

func TestMemoryStreamsAreRecreatedAfterRestart(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{Stream: config.Stream{Config: config.StreamConfig{Storage: "Memory"}}}
	l := s.openLog()
	l.appendIDs("1", "2")
	c := l.subscribe(newTrigger("a", time.Hour, "type", "plain"), backend.ReadOptions{})
	l.appendIDs("3")
	c.expectAndAck("3")
	s.stop()
	s.start()
	l.appendWhenAvailable("new")
	c.expectAndAck("new")
}

func TestConsumerTemplateTakesEffect(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{
		Stream:   config.Stream{Config: config.StreamConfig{AdditionalSubjects: []string{"extra.>"}}},
		Consumer: config.ConsumerTemplate{DeliverPolicy: config.DeliverBySequence, OptStartSeq: 2, MaxAckPending: 2, SampleFrequency: "10", FetchBatchSize: 1},
	}
	l := s.openLog()
	l.appendIDs("1", "2", "3")
	_, err := s.connect().Publish(t.Context(), "extra.x", newEvent("4").AppendJSON(nil))
	requireNoError(t, err)
	c := l.subscribe(newTrigger("a", time.Hour, "type", "plain"), backend.ReadOptions{})
	two := c.expectEvents("2", "3")
	c.expectNothing(quietPeriod)
	c.failOnSchedule(two...) // waiting retries must not use up maxAckPending
	c.expectAndAck("4")
	if actual := c.getConsumerInfo().Config; actual.SampleFrequency != "10" {
		t.Errorf("the consumer is %+v", actual)
	}
}

func TestInterestRetentionKeepsRetriesThroughAnEnd(t *testing.T) {
	s := startParallelServer(t)
	s.topic.Settings = config.Settings{Stream: config.Stream{Config: config.StreamConfig{Retention: "Interest"}}}
	l := s.openLog()
	c := l.subscribe(newTrigger("a", time.Second, "type", "plain"), backend.ReadOptions{End: backend.Offsets{2}})
	l.appendIDs("1", "2", "3")
	c.failOnSchedule(c.expectEvents("1")...)
	c.expectAndAck("1")
	c.reopenReaders(backend.ReadOptions{})
	c.expectAndAck("2", "3")
	l.waitForFirstOffset(4)
}

func TestServerSkipsEventsThatTheFilterCannotMatch(t *testing.T) {
	s := startParallelServer(t)
	unaware, l := s.openLog(), s.openLog()
	c := l.subscribe(newTrigger("a", time.Second, "type", "plain", "tenant", "t7"), backend.ReadOptions{})
	for n := range 100 {
		l.appendEvents(newEvent(fmt.Sprint(n), "tenant", fmt.Sprint("t", n)))
	}
	unaware.appendEvents(newEvent("other", "tenant", "t8"), newEvent("unrouted", "tenant", "t7"))
	c.expectAndAck("7", "unrouted")
	if sent := c.getConsumerInfo().Delivered.Consumer; sent != 3 {
		t.Errorf("the server sent %d messages, expected the match and the two without a route", sent)
	}
}

func TestFilterHistoryAppliesByOffset(t *testing.T) {
	l := startParallelServer(t).openLog()
	before, after := newTrigger("a", time.Second, "type", "old"), newTrigger("a", time.Second, "type", "new")
	c := l.subscribe(before, backend.ReadOptions{})
	l.appendEvents(newEvent("1", "type", "old"), newEvent("2", "type", "new"))
	filters := filter.History{{Filter: before.Filter}}.Append([]int64{3}, after.Filter)
	requireNoError(t, c.cursor.Configure(t.Context(), backend.CursorConfig{Subscription: after, Edited: true, Filters: filters}))
	l.appendEvents(newEvent("3", "type", "old"), newEvent("4", "type", "new"))
	c.expectAndAck("1", "4")
	c.configure(after)
	c.reopenReaders(backend.ReadOptions{Seek: newSeek(1, 1)})
	c.expectAndAck("2", "4")
	c.expectNothing(quietPeriod)
}
