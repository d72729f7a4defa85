package backendtest

import (
	"time"

	"backstop.dev/shared/backend"
)

var seekCases = map[string]func(*fixture){
	"a seek is applied once": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3")
		o := backend.ReadOptions{Seek: backend.Seek{Epoch: 1, To: backend.Offsets{fetched[1].Offset}}}
		c.ack(fetched...)
		fetched = c.openReaders(o).fetch(backend.LogQueue, "a2 a3")
		if epoch := c.waitForCounts(counts{backlog: 2}).Floor.Epoch; fetched[0].Epoch != 1 || epoch != 1 {
			f.Errorf("the delivery has epoch %d and the floor %d, expected 1", fetched[0].Epoch, epoch)
		}
		c.ack(fetched[0])
		f.restart()
		c = f.openCursor().openReaders(o)
		c.fetch(backend.LogQueue, "a3")
		c.assertEmpty(backend.LogQueue)
	},
	"a seek forwards skips the backlog and keeps earlier retries": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3")
		c.enqueue(backend.Retries, markFailed(0, c.fetch(backend.LogQueue, "a1 a2 a3")[0]))
		c.openReaders(backend.ReadOptions{Seek: backend.Seek{Epoch: 1, To: f.getBounds().Next}})
		c.waitForCounts(counts{waiting: 1})
		c.fetch(backend.Retries, "a1")
	},
	"superseded events are not counted, however many seeks follow": func(f *fixture) {
		f.topic.Subscriptions[0].Delivery.Backoff.Delay = 10 * time.Minute
		c := f.openUnordered()
		f.appendEvents("a1 a2 a3 a4 a5 a6")
		fetched := c.fetch(backend.LogQueue, "a1 a2 a3 a4 a5 a6")
		to := backend.Offsets{fetched[2].Offset}
		c.enqueue(backend.Retries, markFailed(time.Hour, fetched[0]))
		c.enqueue(backend.Retries, markFailedOnSchedule(c.spec.Delivery.Backoff, fetched[1]))
		fetched[5].Progress.DeadLetter = true
		c.enqueue(backend.DeadLetters, markFailed(time.Hour, fetched[5]))
		fetched = fetched[2:]
		for epoch := range int64(3) {
			c.enqueue(backend.Retries, markFailed(time.Hour, fetched[0]))
			c.enqueue(backend.Retries, markFailedOnSchedule(c.spec.Delivery.Backoff, fetched[1]))
			c.openReaders(backend.ReadOptions{Seek: backend.Seek{Epoch: epoch + 1, To: to}})
			c.waitForCounts(counts{backlog: 4, waiting: 3})
			if retries := c.scanQueue(backend.Retries); retries != "a1 a2" {
				f.Errorf("Scan returned %q, expected the retries before the seek's position", retries)
			}
			fetched = c.fetchCurrent(epoch+1, 4)
		}
	},
	"first attempts stop at End, and continue once it is removed": func(f *fixture) {
		c := f.openCursor()
		f.appendEvents("a1 a2")
		end := f.getBounds().Next
		f.appendEvents("a3 a4 a5")
		fetched := c.openReaders(backend.ReadOptions{End: end}).fetch(backend.LogQueue, "a1 a2")
		c.assertEmpty(backend.LogQueue)
		c.waitForCounts(counts{backlog: 5, pastEnd: 3})
		c.ack(fetched...)
		c.waitForCounts(counts{backlog: 3, pastEnd: 3})
		f.assertUntried(c.openReaders(backend.ReadOptions{}).fetch(backend.LogQueue, "a3 a4 a5"))
	},
}

// fetchCurrent returns count deliveries of the epoch, and acknowledges older ones as the engine does.
func (c *cursor) fetchCurrent(epoch int64, count int) (current []*backend.Delivery) {
	c.fixture.Helper()
	for len(current) < count {
		fetched := c.fetchWithin(backend.LogQueue, 1, waitTimeout)
		if len(fetched) == 0 {
			c.fixture.Fatalf("fetched %q in epoch %d, expected %d events", joinIDs(current), epoch, count)
		}
		if fetched[0].Epoch == epoch {
			current = append(current, fetched[0])
		} else {
			c.ack(fetched...)
		}
	}
	return current
}
