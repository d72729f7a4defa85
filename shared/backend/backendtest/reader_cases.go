package backendtest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

func (f *fixture) assertUntried(deliveries []*backend.Delivery) {
	f.Helper()
	for _, d := range deliveries {
		if d.Progress != (backend.Progress{}) {
			f.Errorf("%s has the progress %s, expected none", d.Event.Get("id"), d.Progress.Encode())
		}
	}
}

var readerCases = map[string]func(*fixture){
	"Fetch keeps to maxCount and maxBytes": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents(generateIDs(9))
		ctx, cancel := f.newTimeoutContext()
		defer cancel()
		// Any event reaches 1 byte, and its headers count as its data does.
		for _, limits := range [][3]int{{2, 1 << 20, 2}, {5, 1, 1}, {5, len("data of a1") + 1, 1}} {
			deliveries, err := c.logReader.Fetch(ctx, []*backend.Delivery{nil}, limits[0], limits[1])
			if count := len(deliveries) - 1; err != nil || deliveries[0] != nil || count < 1 || count > limits[2] {
				f.Errorf("Fetch(maxCount %d, maxBytes %d) appended %d deliveries, with the error %v", limits[0], limits[1], count, err)
			}
		}
	},
	"Ack, Release and Close settle without costing an attempt": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3")
		c.waitForCounts(counts{backlog: 3})
		c.ack(fetched[0])
		f.must(c.logReader.Release(f.Context(), fetched[1:2]))
		f.assertUntried(c.fetch(backend.LogQueue, "a2"))
		c.waitForCounts(counts{backlog: 2})
		f.restart()
		c = f.openUnordered()
		c.waitForCounts(counts{backlog: 2})
		fetched = c.fetch(backend.LogQueue, "a2 a3")
		f.assertUntried(fetched)
		c.ack(fetched...)
		c.assertEmpty(backend.LogQueue)
		c.waitForCounts(counts{})
	},
	"a delivery that is kept for long is not redelivered": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1")
		fetched := c.fetch(backend.LogQueue, "a1")
		if again := c.fetchWithin(backend.LogQueue, 1, 8*time.Second); len(again) > 0 {
			f.Fatalf("%s was fetched twice", joinIDs(again))
		}
		f.must(c.logReader.Release(f.Context(), fetched))
		f.assertUntried(c.fetch(backend.LogQueue, "a1"))
	},
	"cursors are independent": func(f *fixture) {
		first := f.openUnordered()
		second := f.openCursorWith(1, backend.CursorOptions{Start: f.getBounds().Next}, filter.History{{}}).openReaders(backend.ReadOptions{})
		f.appendEvents("a1 a2")
		fetched := first.fetch(backend.LogQueue, "a1 a2")
		first.ack(fetched[0])
		first.enqueue(backend.Retries, markFailed(0, fetched[1]))
		second.fetch(backend.LogQueue, "a1 a2")
		second.assertEmpty(backend.Retries)
		second.waitForCounts(counts{backlog: 2})
		first.waitForCounts(counts{waiting: 1})
	},
	"an ordered reader resumes in order with the saved progress": func(f *fixture) {
		c := f.openOrdered()
		f.appendEvents("a1 a2 a3 a4")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3 a4")
		c.ack(fetched[2])
		f.must(c.logReader.SaveProgress(f.Context(), markFailed(time.Second, fetched[1])))
		f.must(c.logReader.SaveProgress(f.Context(), markFailed(time.Hour, fetched[1])))
		due := fetched[1].Due
		c.waitForCounts(counts{backlog: 2, waiting: 1})
		f.restart()
		c = f.openOrdered()
		fetched = c.fetch(backend.LogQueue, "a1 a2 a4")
		if !fetched[0].InOrder {
			f.Error("InOrder is false")
		}
		f.assertProgress(fetched[1], 2, due)
		c.ack(fetched...)
		c.waitForCounts(counts{})
	},
	"saved progress outlives the order and the filter": func(f *fixture) {
		c := f.openOrdered()
		f.appendEvents("a1")
		fetched := markFailed(time.Hour, c.fetch(backend.LogQueue, "a1")...)
		f.must(c.logReader.SaveProgress(f.Context(), fetched))
		due := fetched[0].Due
		f.restart()
		filters := filter.History{{Filter: f.compileTypeFilter("a")}}.Append(f.getBounds().Next, f.compileTypeFilter("b"))
		c = f.openCursorWith(0, backend.CursorOptions{}, filters).openReaders(backend.ReadOptions{})
		fetched = c.fetch(backend.LogQueue, "a1")
		f.assertProgress(fetched[0], 1, due)
		c.enqueue(backend.Retries, fetched)
		c.waitForCounts(counts{waiting: 1})
	},
	"an ordered reader returns in order what an unordered one released": func(f *fixture) {
		c, ids := f.openUnordered(), generateIDs(300)
		f.appendEvents(ids)
		fetched := c.fetchWithin(backend.LogQueue, 40, waitTimeout)
		f.must(c.logReader.Suspend(f.Context()))
		f.must(c.logReader.Release(f.Context(), fetched[20:]))
		f.must(c.logReader.Release(f.Context(), fetched[:10]))
		c.waitForCounts(counts{backlog: 300})
		c.setOrder(model.Ordered, backend.ReadOptions{})
		fetched = c.fetchWithin(backend.LogQueue, 300, waitTimeout)
		if actual := joinIDs(fetched); actual != ids {
			f.Errorf("fetched %q, expected log order", actual)
		}
		f.assertUntried(fetched)
	},
	"a suspended reader leaves new events in the backlog": func(f *fixture) {
		c := f.openUnordered()
		c.assertEmpty(backend.LogQueue)
		f.must(c.logReader.Suspend(f.Context()))
		f.appendEvents("a1 a2")
		c.waitForCounts(counts{backlog: 2})
		f.assertUntried(c.fetch(backend.LogQueue, "a1 a2"))
	},
	"the floor never passes a pending event, and follows acks": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3")
		pendingOffset, next := fetched[1].Offset, f.getBounds().Next[0]
		c.ack(fetched[0], fetched[2])
		if floor := c.waitForCounts(counts{backlog: 1}).Floor.To; floor[0] > pendingOffset {
			f.Errorf("the floor is %d, past the pending offset %d", floor[0], pendingOffset)
		}
		c.ack(fetched[1])
		f.call(func(context.Context) error {
			if floor := c.waitForCounts(counts{}).Floor.To; floor[0] != next {
				return fmt.Errorf("the floor is %d, expected %d", floor[0], next)
			}
			return nil
		})
	},
	"another replica takes over what a stopped one left": func(f *fixture) {
		f.requireReplicas()
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3")
		c.ack(fetched[0])
		c.enqueue(backend.Retries, markFailed(time.Hour, fetched[1]))
		other := f.startProcess().openUnordered()
		other.waitForCounts(counts{backlog: 1, waiting: 1})
		f.stop()
		fetched = other.fetch(backend.LogQueue, "a3")
		f.assertUntried(fetched)
		other.ack(fetched...)
		other.waitForCounts(counts{waiting: 1})
	},
	"a large backlog is fetched once": func(f *fixture) {
		c, ids := f.openUnordered(), generateIDs(3000)
		f.appendEvents(ids)
		seen := map[string]bool{}
		for range 30 {
			fetched := c.fetchWithin(backend.LogQueue, 100, waitTimeout)
			for id := range strings.FieldsSeq(joinIDs(fetched)) {
				seen[id] = true
			}
			c.ack(fetched...)
		}
		if len(seen) != 3000 {
			f.Errorf("fetched %d distinct events, expected 3000", len(seen))
		}
		c.waitForCounts(counts{})
	},
}
