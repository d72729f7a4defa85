package natsjetstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

const (
	bucketWidth = 500 * time.Millisecond
	// A bucket is moved from minMoveLead to twice that before it starts.
	minMoveLead = 250 * time.Millisecond
	// maxQueueLead is the longest wait that needs no bucket.
	maxQueueLead = bucketWidth + minMoveLead
	// Waits over longWait tend to end in bursts that take longer to move than to fall due,
	// so they go to a bucket that is longWaitLead earlier. Events over maxLeadBytes do not,
	// because a few would fill the engine's memory budget.
	longWait     = 30 * time.Second
	longWaitLead = backend.MaxLead - bucketWidth - 3*minMoveLead
	maxLeadBytes = 4 << 10
)

// getBucketStart returns the start of the bucket for d, in Unix milliseconds.
func getBucketStart(d *backend.Delivery) int64 {
	due := d.Due
	if time.Until(due) > longWait && d.Event.Size() <= maxLeadBytes {
		due = due.Add(-longWaitLead)
	}
	return due.Truncate(bucketWidth).UnixMilli()
}

// delayBuckets holds a queue's copies until they are almost due. A bucket is one subject
// for all that are due within the same bucketWidth, so the server's memory grows with the
// number of buckets, not of events.
//
// Every replica moves every bucket that it knows of to the due subject, so none depends
// on another. The server de-duplicates the copies that two replicas both move.
type delayBuckets struct {
	queueLayout
	cursor *cursor
	// firstChanged wakes runMover, and outdated makes it list the stored buckets.
	firstChanged, outdated chan struct{}

	mu sync.Mutex
	// starts has the start of each bucket that may have records, in Unix milliseconds, sorted.
	starts []int64
}

func newDelayBuckets(c *cursor, layout queueLayout) *delayBuckets {
	return &delayBuckets{queueLayout: layout, cursor: c, firstChanged: make(chan struct{}, 1), outdated: make(chan struct{}, 1)}
}

func (b *delayBuckets) getSuffix(start int64) string {
	return b.bucketPrefix + strconv.FormatInt(start, 10)
}

// announceBucket adds a bucket, and notifies the other replicas if it is new or they may already have moved it.
func (b *delayBuckets) announceBucket(start int64) {
	suffix := b.getSuffix(start)
	isNew := b.addBySuffix(suffix)
	if isNew || time.Until(time.UnixMilli(start)) <= 2*minMoveLead {
		b.cursor.notifyReplicas(suffix)
	}
}

// addBySuffix returns false if the bucket is known, or if suffix names no bucket of this queue.
func (b *delayBuckets) addBySuffix(suffix string) bool {
	start, err := strconv.ParseInt(strings.TrimPrefix(suffix, b.bucketPrefix), 10, 64)
	b.mu.Lock()
	defer b.mu.Unlock()
	i, isKnown := slices.BinarySearch(b.starts, start)
	if err != nil || isKnown {
		return false
	}
	b.starts = slices.Insert(b.starts, i, start)
	if i == 0 {
		wake.Signal(b.firstChanged)
	}
	return true
}

// takeFirst removes the first bucket if it starts within lead. Otherwise it returns how long to wait.
func (b *delayBuckets) takeFirst(lead time.Duration) (suffix string, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.starts) == 0 {
		return "", maxBackOff
	}
	if wait := time.Until(time.UnixMilli(b.starts[0]).Add(-lead)); wait > 0 {
		return "", wait
	}
	suffix, b.starts = b.getSuffix(b.starts[0]), b.starts[1:]
	return suffix, 0
}

// runMover moves each bucket on time, until ctx ends.
func (b *delayBuckets) runMover(ctx context.Context) {
	lead := minMoveLead // Enqueue adds to no bucket that starts this soon, so each is moved once
	if b.cursor.client.Embedded == nil {
		// The replica with the longest lead usually leaves the others nothing to move.
		lead += rand.N(minMoveLead)
	}
	for mustList := true; ctx.Err() == nil; {
		var err error
		if mustList {
			err = b.listStored(ctx)
			mustList = err != nil
		} else if suffix, wait := b.takeFirst(lead); wait > 0 {
			select {
			case <-time.After(wait):
			case <-b.firstChanged:
			case <-b.outdated:
				mustList = true
			case <-ctx.Done():
			}
		} else if err = b.moveBucket(ctx, b.cursor.getSubject(suffix)); err != nil {
			b.addBySuffix(suffix)
		}
		if err != nil {
			b.cursor.log.logger.Debug("cannot move a delay bucket", "subscription", b.cursor.ref.String(), "error", err)
			wake.Sleep(ctx, errorRetryDelay/2)
		}
	}
}

func (b *delayBuckets) listStored(ctx context.Context) error {
	info, err := b.cursor.state.getInfo(ctx, jetstream.WithSubjectFilter(b.cursor.getSubject(b.bucketPrefix+"*")))
	if err != nil {
		return err
	}
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		b.addBySuffix(strings.TrimPrefix(subject, b.cursor.getSubject("")))
	}
	return nil
}

func (b *delayBuckets) moveBucket(ctx context.Context, subject string) error {
	for {
		// The leader says whether the bucket is empty, because readPage can lag.
		first, err := b.cursor.state.handle.Load().getNextMessage(ctx, subject, 1)
		if first == nil {
			return err
		}
		page, _, err := b.cursor.state.readPage(ctx, subject, first.Sequence-1, client.MaxBatchSize)
		if len(page) == 0 {
			return errors.Join(err, fmt.Errorf("a direct get did not return record %d", first.Sequence))
		}
		if err := b.movePage(ctx, subject, page); err != nil {
			return err
		}
	}
}

// movePage does not stop between the write and the purge, so that a clean stop repeats nothing.
func (b *delayBuckets) movePage(ctx context.Context, subject string, page []jetstream.RawStreamMsg) error {
	c := b.cursor
	if err := c.moveLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.moveLock.Release(1)
	ctx, cancel := context.WithTimeout(context.Background(), client.RequestTimeout)
	defer cancel()
	writes, dueSubject := make([]*client.Write, len(page)), c.getSubject(b.dueSubject)
	for i, m := range page {
		id := m.Header.Get(jetstream.SequenceHeader) + m.Header.Get(jetstream.TimeStampHeaer)
		maps.DeleteFunc(m.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-") })
		m.Header.Set(jetstream.MsgIDHeader, id)
		writes[i] = &client.Write{Msg: &nats.Msg{Subject: dueSubject, Header: m.Header, Data: m.Data}}
	}
	if err := c.state.writer.Store(ctx, writes); err != nil {
		return err
	}
	return c.state.purgeSubject(ctx, subject, page[len(page)-1].Sequence+1)
}
