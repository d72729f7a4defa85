package inmemory_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/inmemory"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// testTopic is a log with one cursor.
type testTopic struct {
	*testing.T
	spec   *model.Topic
	log    backend.Log
	cursor backend.Cursor
	reader backend.LogReader
	epoch  int64
	lastID int
}

var subscriptionRef = model.Ref{Name: "subscription"}

func openTopic(t *testing.T, b backend.Backend, name string) *testTopic {
	topic := &testTopic{T: t, spec: &model.Topic{Ref: model.Ref{Name: name}, Deduplication: time.Hour}}
	var err error
	topic.log, err = b.Open(t.Context(), topic.spec)
	topic.must(err)
	topic.openCursor()
	return topic
}

func (t *testTopic) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *testTopic) getBounds() backend.Bounds {
	bounds, err := t.log.GetBounds(t.Context())
	t.must(err)
	return bounds
}

func (t *testTopic) openCursor() {
	spec := &model.Subscription{Ref: subscriptionRef}
	var err error
	t.cursor, err = t.log.OpenCursor(t.Context(), spec, backend.CursorOptions{Start: t.getBounds().Next})
	t.must(err)
	t.must(t.cursor.Configure(t.Context(), backend.CursorConfig{Subscription: spec, Filters: filter.History{{}}}))
	t.reader, err = t.cursor.OpenLogReader(t.Context(), backend.ReadOptions{})
	t.must(err)
}

func (t *testTopic) seek(to backend.Offsets) {
	t.must(t.reader.Close(t.Context()))
	t.epoch++
	var err error
	t.reader, err = t.cursor.OpenLogReader(t.Context(), backend.ReadOptions{Seek: backend.Seek{Epoch: t.epoch, To: to}})
	t.must(err)
}

// appendNext repeats the id of a refused event.
func (t *testTopic) appendNext(dataBytes int) error {
	var b event.Builder
	for name, text := range map[string]string{"specversion": "1.0", "id": strconv.Itoa(1e6 + t.lastID), "source": "/s", "type": "t"} {
		b.Set(name, text)
	}
	e, err := b.Build(make([]byte, dataBytes))
	t.must(err)
	e.Accepted = time.Now()
	err = t.log.Append(t.Context(), []*event.Event{e})
	if err == nil {
		t.lastID++
	}
	return err
}

// fill appends until the backlog is full, and returns how many events were accepted.
func (t *testTopic) fill() int {
	for count := range 10_000 {
		err := t.appendNext(1000)
		if errors.Is(err, backend.ErrFull) {
			return count
		}
		t.must(err)
	}
	t.Fatal("the backlog never filled")
	return 0
}

func (t *testTopic) fetchAll(reader backend.Reader) []*backend.Delivery {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	deliveries, _ := reader.Fetch(ctx, nil, 10_000, 1<<30) // it times out if there are none
	return deliveries
}

func (t *testTopic) fetchFailed() []*backend.Delivery {
	deliveries := t.fetchAll(t.reader)
	for _, d := range deliveries {
		d.Progress = backend.Progress{Attempts: 1, Failure: &backend.Failure{Response: []byte("busy")}}
	}
	return deliveries
}

func TestRefusedEventIsNotStoredAndIsNoDuplicateLater(t *testing.T) {
	topic := openTopic(t, inmemory.New(inmemory.Config{MaxBacklog: 100_000}), "topic")
	count, fetched := topic.fill(), topic.fetchAll(topic.reader)
	if len(fetched) != count {
		t.Fatalf("fetched %d events, expected the %d that were accepted", len(fetched), count)
	}
	topic.must(topic.reader.Ack(t.Context(), fetched))
	topic.must(topic.appendNext(1000))
	if stats, _ := topic.cursor.GetStats(t.Context(), nil); stats.Backlog != 1 {
		t.Errorf("the backlog is %d, expected the repeat of the refused event", stats.Backlog)
	}
	if err := topic.appendNext(100_000); !errors.Is(err, backend.ErrTooLarge) {
		t.Errorf("an event that can never fit gave %v", err)
	}
}

func TestFullTopicLeavesMemoryForOthers(t *testing.T) {
	b := inmemory.New(inmemory.Config{MaxBacklog: 100_000})
	openTopic(t, b, "full").fill()
	if err := openTopic(t, b, "other").appendNext(1000); err != nil {
		t.Errorf("the other topic refused an event: %v", err)
	}
}

func TestEveryWayOfDeletingEventsFreesTheirMemory(t *testing.T) {
	b, ctx := inmemory.New(inmemory.Config{MaxBacklog: 100_000}), t.Context()
	topic := openTopic(t, b, "topic")
	expected := topic.fill()
	for name, deleteAll := range map[string]func(){
		"an ack": func() { topic.must(topic.reader.Ack(ctx, topic.fetchAll(topic.reader))) },
		"a seek": func() { topic.seek(topic.getBounds().Next) },
		"a replay of retries": func() {
			topic.must(topic.cursor.RetryQueue(backend.Retries).Enqueue(ctx, topic.fetchFailed()))
			topic.seek(topic.getBounds().First)
			topic.must(topic.reader.Ack(ctx, topic.fetchAll(topic.reader)))
		},
		"a redrive": func() {
			store, retries := topic.cursor.ParkedStore(), topic.cursor.RetryQueue(backend.Retries)
			topic.must(store.Put(ctx, topic.fetchFailed()))
			topic.must(store.Scan(ctx, "", func(p *backend.Parked) bool {
				return errors.Join(retries.Enqueue(ctx, []*backend.Delivery{{Event: p.Event}}), store.Delete(ctx, []string{p.ID})) == nil
			}))
			reader, err := retries.OpenReader(ctx, backend.ReadOptions{})
			topic.must(err)
			topic.must(reader.Ack(ctx, topic.fetchAll(reader)))
		},
		"a removal": func() {
			topic.must(topic.cursor.Close(ctx))
			topic.must(b.Remove(ctx, backend.Stored{Topic: topic.spec.Ref, Subscription: &subscriptionRef}))
			topic.openCursor()
		},
	} {
		deleteAll()
		if actual := topic.fill(); actual != expected {
			t.Errorf("after %s the backlog holds %d events, expected %d", name, actual, expected)
		}
	}
}

func TestReplayFromEarliestKeepsABacklogOlderThanTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, maxHistory := range []int64{1, 2000} {
			topic := openTopic(t, inmemory.New(inmemory.Config{MaxHistory: maxHistory}), "topic")
			for range 3 {
				topic.must(topic.appendNext(1000))
			}
			topic.seek(topic.getBounds().First)
			fromEarliest := len(topic.fetchAll(topic.reader))
			topic.seek(topic.getBounds().Next)
			if fromLatest := len(topic.fetchAll(topic.reader)); fromEarliest != 3 || fromLatest != 0 || !topic.getBounds().Trimmed {
				t.Errorf("fetched %d events from earliest and %d from latest, expected 3 and 0", fromEarliest, fromLatest)
			}
		}
	})
}

func TestReopenedCursorCountsWhatTheHistoryLost(t *testing.T) {
	topic := openTopic(t, inmemory.New(inmemory.Config{MaxHistory: 3000}), "topic")
	topic.must(topic.cursor.Close(t.Context()))
	for range 5 {
		topic.must(topic.appendNext(1000))
	}
	topic.openCursor()
	if stats, _ := topic.cursor.GetStats(t.Context(), nil); stats.Backlog != 2 || stats.Lost != 3 {
		t.Errorf("the counts are %+v, expected a backlog of 2 and 3 lost", stats)
	}
}
