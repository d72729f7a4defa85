package progress

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
)

// fixture is one active partition with one reader. The test serves its fetches from records.
type fixture struct {
	*Partition
	cursor  *state.Entry
	reader  *Reader
	records []client.Record
}

func newFixture(queue backend.Queue, budget *backend.ReadAheadBudget, f *filter.Filter) *fixture {
	table, cursor := NewTable(state.NewStore(nil, "", false), &topics.Topics{Names: topics.Names{Retry: "retry"}}), &state.Entry{ID: "c"}
	table.Filters.Set(cursor.ID, f)
	id := topics.FirstLogID
	if queue != backend.LogQueue {
		id = topics.GetReadyID(cursor.ID)
	}
	x := &fixture{Partition: table.Add(context.Background(), id), cursor: cursor}
	x.Load(&Takeover{})
	x.reader = &Reader{table: table, cursorID: cursor.ID, queue: queue, options: backend.ReadOptions{Ordered: true, ReadAhead: budget}, buffer: backend.NewBuffer(budget)}
	x.applyCursor()
	x.Activate()
	return x
}

func (x *fixture) applyCursor() {
	var readers cursorReaders
	readers[x.reader.queue] = x.reader
	x.syncCursor(x.cursor.ID, x.cursor, readers)
}

func (x *fixture) appendRecord(r client.Record) {
	r.Offset = int64(len(x.records))
	x.records = append(x.records, r)
}

// serveFetch runs one fetch of at most seven records, if the partition requests one.
func (x *fixture) serveFetch(isHead bool) {
	request, isNeeded := x.GetHeadRequest()
	if !isHead {
		x.retryAt = x.retryAt.AddDate(-1, 0, 0)
		planned, _ := x.PlanCatchUp(map[*Reader]bool{})
		if planned == nil {
			return
		}
		request, isNeeded = *planned, true
	}
	if end := int64(len(x.records)); isNeeded {
		next := min(request.From+7, end)
		x.Dispatch(&client.FetchResult{FetchRequest: request, Records: x.records[request.From:next], Next: next, IsAtEnd: next == end}, isHead, new(record.Decoder))
	}
}

// fetchBuffered returns up to maxCount deliveries without waiting.
func (x *fixture) fetchBuffered(maxCount int) []*backend.Delivery {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	deliveries, _ := x.reader.Fetch(ctx, nil, maxCount, 1<<30)
	return deliveries
}

func newEvent(eventType string, size int) *event.Event {
	var b event.Builder
	for name, text := range map[string]string{"specversion": "1.0", "id": "e", "source": "test", "type": eventType} {
		b.Set(name, text)
	}
	e, err := b.Build(make([]byte, size))
	if err != nil {
		panic(err)
	}
	return e
}

func TestLogsShareTheReadAheadBudget(t *testing.T) {
	var budget backend.ReadAheadBudget
	r := record.EncodeEvent(newEvent("t", 10_000))
	var fixtures []*fixture
	for range 100 {
		x := newFixture(backend.LogQueue, &budget, nil)
		for range 100 {
			x.appendRecord(r)
		}
		fixtures = append(fixtures, x)
	}
	for range 20 {
		for _, x := range fixtures {
			x.serveFetch(false)
		}
	}
	for _, x := range fixtures {
		if _, bytes := x.reader.buffer.GetUsage(); bytes > budget.GetLimit()+20_000 || bytes < budget.GetLimit()/2 {
			t.Fatalf("%d bytes were read ahead, with a limit of %d", bytes, budget.GetLimit())
		}
	}
	for _, x := range fixtures {
		_ = x.reader.Suspend(t.Context())
		if count, _ := x.reader.buffer.GetUsage(); count != 0 {
			t.Fatalf("a suspended reader holds %d events", count)
		}
	}
}

func TestSuspendNeitherLosesNorRepeatsNorReorders(t *testing.T) {
	matching, _ := filter.Compile(map[string]string{"type": "true"}, nil)
	rapid.Check(t, func(t *rapid.T) {
		x := newFixture(backend.LogQueue, new(backend.ReadAheadBudget), matching)
		var unsettled []*backend.Delivery
		var got, expected []int64
		runStep := func(action int) {
			switch action {
			case 0, 1:
				x.serveFetch(action == 0)
			case 2:
				for _, d := range x.fetchBuffered(3) {
					unsettled, got = append(unsettled, d), append(got, d.Offset)
				}
			case 3:
				if len(unsettled) > 0 {
					i := rapid.IntRange(0, len(unsettled)-1).Draw(t, "acknowledged")
					GetHandle(unsettled[i]).Ack()
					unsettled = slices.Delete(unsettled, i, i+1)
				}
			case 4:
				before := x.queues["c"].getCheckpoint().Pending
				_ = x.reader.Suspend(context.Background())
				if after := x.queues["c"].getCheckpoint().Pending; !slices.Equal(before, after) {
					t.Fatalf("Suspend changed the pending offsets from %v to %v", before, after)
				}
			default:
				isMatch := len(x.records)%5 != 2
				if isMatch {
					expected = append(expected, int64(len(x.records)))
				}
				x.appendRecord(record.EncodeEvent(newEvent(strconv.FormatBool(isMatch), 0)))
			}
		}
		for _, action := range rapid.SliceOfN(rapid.IntRange(0, 7), 20, 120).Draw(t, "actions") {
			runStep(action)
		}
		for i := range 200 {
			runStep(i % 3)
		}
		if !slices.Equal(got, expected) {
			t.Fatalf("got offsets %v, expected %v", got, expected)
		}
	})
}

func TestTransferIsCountedOnceInEitherOrder(t *testing.T) {
	for _, isAcknowledgedFirst := range []bool{true, false} {
		x := newFixture(backend.Retries, new(backend.ReadAheadBudget), nil)
		transfers, key := &x.table.Transfers, TransferKey{"c", record.Origin{PartitionID: 12, Offset: 5}}
		r := record.EncodeCopy("c", &backend.Delivery{Event: newEvent("t", 0)})
		record.SetOrigin(&r, key.Origin)
		transfers.Begin(key)
		x.appendRecord(r)
		originCount := int64(1)
		steps := []func(){func() { x.serveFetch(true) }, func() {
			originCount = 0
			transfers.MarkAcknowledged(key)
		}}
		if isAcknowledgedFirst {
			slices.Reverse(steps)
		}
		for i, step := range steps {
			step()
			if total := originCount + x.table.CountWaiting(x.cursor, state.Key{QueueID: "c", PartitionID: x.ID}, "c", 0) + transfers.GetCorrection("c"); total != 1 {
				t.Errorf("isAcknowledgedFirst=%v, step %d: the event is counted %d times", isAcknowledgedFirst, i, total)
			}
		}
		if len(transfers.transfers) != 0 {
			t.Error("the finished transfer is still registered")
		}
	}
}

func TestWaitingCountIsExactAfterSeeksAndLostRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := newFixture(backend.Retries, new(backend.ReadAheadBudget), nil)
		pending := map[int64]*backend.Delivery{} // by offset in the ready partition
		for _, action := range rapid.SliceOfN(rapid.IntRange(0, 8), 10, 100).Draw(t, "actions") {
			switch action {
			case 0, 1:
				x.serveFetch(action == 0)
			case 2:
				for _, d := range x.fetchBuffered(2) {
					GetHandle(d).Ack()
					delete(pending, GetHandle(d).offset)
				}
			case 3:
				x.cursor = &state.Entry{ID: "c", Seek: backend.Seek{Epoch: x.cursor.Seek.Epoch + 1, To: backend.Offsets{rapid.Int64Range(0, 10).Draw(t, "to")}}}
				x.applyCursor()
			case 4:
				_ = x.reader.Suspend(context.Background())
				start := rapid.Int64Range(0, int64(len(x.records))).Draw(t, "start")
				x.DiscardBefore(start)
				for offset := range start {
					delete(pending, offset)
				}
			case 5:
				x.appendRecord(record.EncodeCopy("other", &backend.Delivery{Event: newEvent("t", 0)}))
			default:
				d := &backend.Delivery{Event: newEvent("t", 0), Epoch: x.cursor.Seek.Epoch, Offset: rapid.Int64Range(0, 10).Draw(t, "offset")}
				pending[int64(len(x.records))] = d
				x.appendRecord(record.EncodeCopy("c", d))
			}
		}
		for i := range 200 {
			x.serveFetch(i%2 == 0)
		}
		var expected int64
		for _, d := range pending {
			if !d.IsSuperseded(x.cursor.Seek) {
				expected++
			}
		}
		if got := x.table.CountWaiting(x.cursor, state.Key{QueueID: "c", PartitionID: x.ID}, "c", x.cursor.Seek.Epoch); got != expected {
			t.Fatalf("the waiting count is %d, expected %d", got, expected)
		}
	})
}
