package backendtest

import (
	"context"
	"slices"
	"strings"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/filter"
)

// fetchRetry returns the next delivery of the log or of the retry queue. A retry
// that is on schedule may come from either.
func (c *cursor) fetchRetry() *backend.Delivery {
	c.fixture.Helper()
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); {
		for _, q := range []backend.Queue{backend.LogQueue, backend.Retries} {
			if deliveries := c.fetchWithin(q, 1, 100*time.Millisecond); len(deliveries) > 0 {
				return deliveries[0]
			}
		}
	}
	c.fixture.Fatal("the retry was not fetched")
	return nil
}

func markFailedOnSchedule(schedule backoff.Schedule, deliveries ...*backend.Delivery) []*backend.Delivery {
	for _, d := range deliveries {
		markFailed(schedule.Wait(d.Progress.Attempts+1), d)
		d.OnSchedule = true
	}
	return deliveries
}

func (c *cursor) scanQueue(q backend.Queue) string {
	c.fixture.Helper()
	var ids []string
	c.fixture.must(c.RetryQueue(q).Scan(c.fixture.Context(), func(d *backend.Delivery) bool {
		if d.Progress.Failure == nil || d.Due.IsZero() {
			c.fixture.Errorf("Scan returned %s without its progress", d.Event.Get("id"))
		}
		ids = append(ids, d.Event.Get("id"))
		return true
	}))
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

var retryCases = map[string]func(*fixture){
	"a retry returns near its due time with what was stored": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1")
		d := c.fetch(backend.LogQueue, "a1")[0]
		offset := d.Offset
		for attempts, wait := range []time.Duration{0, 300 * time.Millisecond, backend.MaxLead + 2*time.Second} {
			due := markFailed(wait, d)[0].Due
			c.enqueue(backend.Retries, []*backend.Delivery{d})
			d = c.fetch(backend.Retries, "a1")[0]
			if early := time.Until(due); early > backend.MaxLead || d.Offset != offset || d.InOrder || string(d.Event.Data) != "data of a1" {
				f.Errorf("fetched %+v, %s before it is due", d, early)
			}
			f.assertProgress(d, attempts+1, due)
			c.waitForCounts(counts{waiting: 1})
		}
		c.ack(d)
		c.waitForCounts(counts{})
		c.assertEmpty(backend.LogQueue)
	},
	"a retry on schedule keeps its attempts, failure and due time through a restart": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1")
		d := c.fetch(backend.LogQueue, "a1")[0]
		for attempts := 1; attempts <= 2; attempts++ {
			due := markFailedOnSchedule(c.spec.Delivery.Backoff, d)[0].Due
			c.enqueue(backend.Retries, []*backend.Delivery{d})
			c.waitForCounts(counts{waiting: 1})
			if attempts == 2 {
				f.restart()
				c = f.openUnordered()
			}
			d = c.fetchRetry()
			f.assertProgress(d, attempts, due)
		}
		c.ack(d)
		c.waitForCounts(counts{})
	},
	"a policy edit leaves a running wait as it is": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1")
		fetched := markFailedOnSchedule(c.spec.Delivery.Backoff, c.fetch(backend.LogQueue, "a1")...)
		due := fetched[0].Due
		c.enqueue(backend.Retries, fetched)
		c.spec = new(*c.spec)
		c.spec.Delivery.Backoff.Delay = time.Hour
		c.configure(filter.History{{}})
		f.assertProgress(c.fetchRetry(), 1, due)
	},
	"a released retry keeps its progress": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2")
		fetched := markFailed(0, c.fetch(backend.LogQueue, "a1 a2")...)
		due := fetched[0].Due
		c.enqueue(backend.Retries, fetched)
		f.must(c.readers[backend.Retries].Release(f.Context(), c.fetch(backend.Retries, "a1 a2")[:1]))
		f.assertProgress(c.fetch(backend.Retries, "a1")[0], 1, due)
		f.restart()
		c = f.openUnordered()
		for _, d := range c.fetch(backend.Retries, "a1 a2") {
			f.assertProgress(d, 1, due)
		}
		c.waitForCounts(counts{waiting: 2})
	},
	"waiting events are counted, scanned and not returned, for centuries too": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3")
		c.enqueue(backend.Retries, markFailed(time.Hour, fetched[0]))
		c.enqueue(backend.Retries, markFailed(backoff.Forever, fetched[1]))
		fetched[2].Progress.DeadLetter = true
		c.enqueue(backend.DeadLetters, markFailed(time.Hour, fetched[2]))
		f.restart()
		c = f.openUnordered()
		c.waitForCounts(counts{waiting: 3})
		if retries, deadLetters := c.scanQueue(backend.Retries), c.scanQueue(backend.DeadLetters); retries != "a1 a2" || deadLetters != "a3" {
			f.Errorf("Scan returned the retries %q and the dead letters %q", retries, deadLetters)
		}
		for q := range backend.QueueCount {
			c.assertEmpty(q)
		}
	},
	"dead letters that nobody fetches delay no retry": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents(generateIDs(2000))
		deadLetters := markFailed(0, c.fetchWithin(backend.LogQueue, 2000, waitTimeout)...)
		for _, d := range deadLetters {
			d.Progress.DeadLetter = true
		}
		c.enqueue(backend.DeadLetters, deadLetters)
		f.appendEvents("b1")
		c.enqueue(backend.Retries, markFailed(0, c.fetch(backend.LogQueue, "b1")...))
		retry := c.fetch(backend.Retries, "b1")
		c.waitForCounts(counts{waiting: 2001})
		retry[0].Progress.DeadLetter = true
		c.enqueue(backend.DeadLetters, retry)
		c.ack(c.fetchWithin(backend.DeadLetters, 2001, waitTimeout)...)
		c.waitForCounts(counts{})
	},
	"an event with no Handle is enqueued while no reader is open": func(f *fixture) {
		c, now := f.openCursor(), time.Now()
		progress := backend.Progress{Redriven: now.UnixMilli()}
		c.enqueue(backend.Retries, []*backend.Delivery{{Event: newEvent("a1"), Progress: progress, Due: now}})
		c.openReaders(backend.ReadOptions{}).waitForCounts(counts{waiting: 1})
		d := c.fetch(backend.Retries, "a1")[0]
		if d.Progress != progress {
			f.Errorf("the progress is %s, expected %s", d.Progress.Encode(), progress.Encode())
		}
		c.ack(d)
		c.waitForCounts(counts{})
	},
	"counts stay exact while many events fail repeatedly": func(f *fixture) {
		const count = 700
		c := f.openUnordered()
		f.appendEvents(generateIDs(count))
		fetched := c.fetchWithin(backend.LogQueue, count, waitTimeout)
		for _, wait := range []time.Duration{0, 1200 * time.Millisecond, 0} {
			c.enqueue(backend.Retries, markFailed(wait, fetched...))
			c.waitForCounts(counts{waiting: count})
			fetched = c.fetchWithin(backend.Retries, count, waitTimeout)
		}
		f.call(func(ctx context.Context) error { return c.ParkedStore().Put(ctx, fetched[:100]) })
		c.ack(fetched[100:]...)
		c.waitForCounts(counts{parked: 100})
	},
}
