package natsjetstream

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/model"
)

// A native retry is a message that stays pending until its consumer redelivers it.
// The consumer's BackOff array times the wait, or a delayed nak if the entry for the
// delivery count is not the right wait. A progress record has the attempts, the last
// failure and the due time, so the delivery count means nothing to the engine.
const (
	// minBackOff is the shortest entry. An entry is also the time within which a
	// replica must take a lease on the message.
	minBackOff = time.Second
	// maxBackOff keeps the server's arithmetic from overflowing.
	maxBackOff        = 10 * 365 * 24 * time.Hour
	maxBackOffEntries = 1000
	// maxNativeRetries bounds the retries that one replica leaves in one consumer. Past
	// 1024 pending messages, acks make the server postpone redelivery by 100 ms at a time.
	maxNativeRetries = 512
	// Redeliveries have priority over first attempts. So a retry is copied if the consumer has
	// more than maxUnreadCount unread messages, or has any and was later than maxNativeLateness.
	maxUnreadCount    = 512
	maxNativeLateness = 250 * time.Millisecond
)

// getBackOffArray returns the schedule's waits up to the cap. The server repeats the last.
func getBackOffArray(s backoff.Schedule, lease time.Duration) []time.Duration {
	waits, _ := s.Waits(maxBackOffEntries)
	if len(waits) == 0 {
		return []time.Duration{lease}
	}
	for i, wait := range waits {
		waits[i] = min(max(wait, minBackOff), maxBackOff)
	}
	return waits
}

// getAckWait returns how long after a delivery or a +WPI the server redelivers a message.
func (c *consumer) getAckWait(deliveryCount int) time.Duration {
	if waits := c.info.Config.BackOff; len(waits) > 0 {
		return waits[min(deliveryCount, len(waits))-1]
	}
	return c.lease
}

// getDelayedNak returns the reply that makes a message due after delay. The server adds
// the difference between the message's entry and the first, so that is subtracted,
// even if the result is negative.
func (c *consumer) getDelayedNak(deliveryCount int, delay time.Duration) []byte {
	delay -= c.getAckWait(deliveryCount) - c.getAckWait(1)
	return append(strconv.AppendInt([]byte(`-NAK {"delay":`), int64(delay), 10), '}')
}

// nativeRetryCache has the native retries that this replica left in one consumer. It
// enforces maxNativeRetries, and saves reading a record when the message returns here.
type nativeRetryCache struct {
	mu           sync.Mutex
	retries      map[messageID]progressRecord
	nextEviction time.Time
}

// progressRecord is the retryState of a pending message.
type progressRecord struct {
	retryState
	// sequence is that of the record in the state stream, or zero if it is not known.
	sequence uint64
}

// put returns false if the cache is full.
func (c *nativeRetryCache) put(id messageID, record progressRecord) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); len(c.retries) >= maxNativeRetries && now.After(c.nextEviction) {
		// An overdue retry has probably been redelivered to another replica.
		maps.DeleteFunc(c.retries, func(_ messageID, r progressRecord) bool { return now.Sub(r.Due) > time.Second })
		c.nextEviction = now.Add(time.Second)
	}
	if _, exists := c.retries[id]; !exists && len(c.retries) >= maxNativeRetries {
		return false
	}
	c.retries[id] = record
	return true
}

func (c *nativeRetryCache) take(id messageID) (progressRecord, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	record, ok := c.retries[id]
	delete(c.retries, id)
	return record, ok
}

func (m *inFlightMessage) delaysFirstAttempts() bool {
	return m.unreadCount > maxUnreadCount || m.unreadCount > 0 && m.wasLate
}

// prepareNativeRetry leaves d to its consumer's redelivery, or returns false if d needs a copy.
func (c *cursor) prepareNativeRetry(d *backend.Delivery) (storeOperation, bool) {
	m, ok := d.Handle.(*inFlightMessage)
	if !ok || !d.OnSchedule || m.delaysFirstAttempts() || time.Until(d.Due) >= maxBackOff || canEvict(c.log.getStreamConfig()) {
		return storeOperation{}, false
	}
	acks, consumer := m.puller.acks, m.puller.acks.consumer.Load()
	record := progressRecord{retryState: getRetryState(d)}
	record.AckSubject = acks.getAckSubject(m)
	if len(consumer.info.Config.BackOff) == 0 || consumer.isLegacy() || consumer.info.Config.MaxAckPending > 0 || !m.puller.nativeRetries.put(m.messageID, record) {
		return storeOperation{}, false
	}
	// The wait starts before the write, so that a slow write does not lengthen it.
	acks.startArrayWait(m)
	op := c.prepareProgressRecord(m, record.retryState)
	op.isOptional = true
	op.onStored = func(sequence uint64) {
		record.sequence = sequence
		m.puller.nativeRetries.put(m.messageID, record)
		acks.redeliver(m, record.Due)
	}
	return op, true
}

// restoreNativeWaits follows an edit of the BackOff array, which shifts every running wait.
func (c *cursor) restoreNativeWaits(ctx context.Context, edited *consumer) error {
	for m, err := range c.state.scanRecords(ctx, c.getProgressSubject(edited.Generation, "*"), 0) {
		if err != nil {
			return err
		}
		var state retryState
		_ = decodeValue(m.Data, &state) // an unreadable record has no AckSubject
		if metadata, ok := parseAckSubject(state.AckSubject); ok && time.Until(state.Due) > 0 {
			if err := c.client.Conn.Publish(state.AckSubject, edited.getDelayedNak(metadata.deliveryCount, time.Until(state.Due))); err != nil {
				return err
			}
		}
	}
	return nil
}

func describeWaits(d model.Delivery) string {
	switch {
	case d.Backoff.Retries == 0:
		return "There are no retries."
	case d.Order != model.Unordered:
		return "An event that must keep its order waits in the dispatcher, with its attempts and due time stored in JetStream. Any other waits as a copy in the retry queue."
	case d.Backoff.Jitter > 0:
		return "With jitter, each retry waits in JetStream as a copy in the retry queue."
	}
	waits := getBackOffArray(d.Backoff, defaultLease)
	text := strings.Trim(fmt.Sprint(waits[:min(len(waits), 12)]), "[]")
	if len(waits) > 12 {
		text += " ... " + waits[len(waits)-1].String()
	}
	return fmt.Sprintf("The consumer's BackOff array is [%s], and the server repeats its last entry. A delayed nak times any wait under %v. "+
		"A Retry-After, or any retry beyond %d waiting at once, waits as a copy in the retry queue.", text, minBackOff, maxNativeRetries)
}
