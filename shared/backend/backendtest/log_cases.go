package backendtest

import (
	"errors"
	"slices"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
)

func (f *fixture) scanLog(from, to backend.Offsets) (deliveries []*backend.Delivery) {
	f.Helper()
	f.must(f.log.Scan(f.Context(), from, to, func(d *backend.Delivery) bool {
		deliveries = append(deliveries, d)
		return true
	}))
	return deliveries
}

func (f *fixture) appendRecord(headers map[string]string, value string) {
	if f.harness.AppendRecord == nil {
		f.Skip("no other producer can write to the backend")
	}
	f.harness.AppendRecord(f.T, f.backend, f.topic, headers, []byte(value))
}

func (f *fixture) compileTypeFilter(eventType string) *filter.Filter {
	compiled, err := filter.Compile(map[string]string{"type": eventType}, nil)
	f.must(err)
	return compiled
}

var logCases = map[string]func(*fixture){
	"Append keeps the event and its time of acceptance": func(f *fixture) {
		c, e := f.openUnordered(), newEvent("a1")
		e.Accepted, e.Hops, e.Derived = time.Now().Add(-time.Hour), 3, true
		expected := *e
		f.must(f.log.Append(f.Context(), []*event.Event{e}))
		actual := c.fetch(backend.LogQueue, "a1")[0].Event
		if !actual.Accepted.Equal(expected.Accepted) || actual.Hops != 3 || !actual.Derived || string(actual.Data) != string(expected.Data) || actual.Get("source") != "/contract" {
			f.Errorf("fetched %+v, expected %+v", actual, expected)
		}
	},
	"bounds, Locate and Scan agree with fetched offsets": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2")
		time.Sleep(20 * time.Millisecond)
		between := time.Now()
		time.Sleep(20 * time.Millisecond)
		f.appendEvents("a3 a4")
		bounds, fetched := f.getBounds(), c.fetch(backend.LogQueue, "a1 a2 a3 a4")
		if bounds.First[0] != fetched[0].Offset || bounds.Next[0] != fetched[3].Offset+1 || bounds.Trimmed {
			f.Errorf("the bounds are %+v for the offsets %d to %d", bounds, fetched[0].Offset, fetched[3].Offset)
		}
		for at, expected := range map[time.Time]int64{between: fetched[2].Offset, between.Add(-time.Hour): bounds.First[0], between.Add(time.Hour): bounds.Next[0]} {
			if actual, err := f.log.Locate(f.Context(), at); err != nil || actual[0] != expected {
				f.Errorf("Locate(%s) returned %v and %v, expected %d", at, actual, err, expected)
			}
		}
		scanned := f.scanLog(backend.Offsets{fetched[1].Offset}, backend.Offsets{fetched[3].Offset})
		if joinIDs(scanned) != "a2 a3" || scanned[0].Offset != fetched[1].Offset || len(f.scanLog(bounds.Next, bounds.Next)) != 0 {
			f.Errorf("Scan returned %q, expected a2 and a3 at their offsets", joinIDs(scanned))
		}
	},
	"Scan streams a long log and stops on request": func(f *fixture) {
		f.openCursor()
		ids := generateIDs(1200)
		f.appendEvents(ids)
		bounds, callCount := f.getBounds(), 0
		if actual := joinIDs(f.scanLog(bounds.First, bounds.Next)); actual != ids {
			f.Errorf("Scan returned %.100q..., expected 1200 events in order", actual)
		}
		f.must(f.log.Scan(f.Context(), bounds.First, bounds.Next, func(*backend.Delivery) bool { callCount++; return false }))
		if callCount != 1 {
			f.Errorf("yield was called %d times, expected once", callCount)
		}
	},
	"a new cursor starts at Start, and an existing one ignores it": func(f *fixture) {
		f.appendEvents("a1")
		start := f.getBounds().Next
		f.appendEvents("a2 a3")
		c := f.openCursorWith(0, backend.CursorOptions{Start: start}, filter.History{{}}).openReaders(backend.ReadOptions{})
		c.ack(c.fetch(backend.LogQueue, "a2 a3")[0])
		f.restart()
		c = f.openUnordered()
		c.fetch(backend.LogQueue, "a3")
		c.assertEmpty(backend.LogQueue)
	},
	"a duplicate is accepted and never fetched": func(f *fixture) {
		f.closeLog()
		f.topic.Deduplication = time.Minute
		f.openLog()
		c := f.openUnordered()
		f.appendEvents("a1 a2")
		f.appendEvents("a1 a3")
		c.fetch(backend.LogQueue, "a1 a2 a3")
		c.assertEmpty(backend.LogQueue)
	},
	"every event that matches its own filter version is fetched": func(f *fixture) {
		filters := filter.History{{Filter: f.compileTypeFilter("a")}}
		c := f.openCursorWith(0, backend.CursorOptions{Start: f.getBounds().Next}, filters)
		f.appendEvents("a1 b1 c1")
		filters = filters.Append(f.getBounds().Next, f.compileTypeFilter("b"))
		c.configure(filters)
		f.appendEvents("a2 b2 c2")
		f.restart()
		c = f.openCursorWith(0, backend.CursorOptions{}, filters).openReaders(backend.ReadOptions{})
		var matched []string
		for len(matched) < 2 {
			fetched := c.fetchWithin(backend.LogQueue, 1, waitTimeout)
			if len(fetched) == 0 {
				break
			}
			if d := fetched[0]; filters.GetAt(d.Partition, d.Offset).Match(d.Event) {
				matched = append(matched, d.Event.Get("id"))
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(matched)), []string{"a1", "b2"}) {
			f.Errorf("the events that match their filter version are %q, expected a1 and b2", matched)
		}
	},
	"a malformed record is returned wrapped": func(f *fixture) {
		c := f.openUnordered()
		f.appendRecord(map[string]string{"ce-specversion": "1.0"}, "no event")
		deliveries := c.fetchWithin(backend.LogQueue, 1, waitTimeout)
		if len(deliveries) != 1 || !deliveries[0].Progress.IsMalformed() || string(deliveries[0].Event.Data) != "no event" {
			f.Fatalf("fetched %+v, expected the wrapped record", deliveries)
		}
		f.must(c.ParkedStore().Put(f.Context(), deliveries))
		c.waitForCounts(counts{parked: 1})
	},
	"a record of a newer format is refused and left in place": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1")
		f.appendRecord(map[string]string{"backstop-event": "2 of a later release", "ce-specversion": "1.0"}, "")
		c.ack(c.fetch(backend.LogQueue, "a1")...)
		for range 2 {
			ctx, cancel := f.newTimeoutContext()
			deliveries, err := c.logReader.Fetch(ctx, nil, 1, 1<<20)
			cancel()
			if !errors.Is(err, backend.ErrNewerFormat) || len(deliveries) > 0 {
				f.Fatalf("Fetch returned %d deliveries and %v, expected ErrNewerFormat", len(deliveries), err)
			}
			c.waitForCounts(counts{backlog: 1})
			f.restart()
			c = f.openUnordered()
		}
	},
}
