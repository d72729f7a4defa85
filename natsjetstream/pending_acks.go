package natsjetstream

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"backstop.dev/natsjetstream/internal/client"
)

const (
	// leaseDelay is how long a message is held before it gets a lease by a delayed nak.
	// Most are settled sooner.
	leaseDelay = minBackOff / 5
	// burstInterval spaces delayed naks. Each moves the consumer's one timer to 10 ms
	// ahead, so a steady flow of them would stop all redelivery.
	burstInterval = 40 * time.Millisecond
	// arrayTolerance is by how much the array's entry may exceed the remaining wait.
	arrayTolerance = 100 * time.Millisecond
	// maxRecentAcks is how many acknowledged messages are recognized if they are redelivered.
	maxRecentAcks = 2048
)

var (
	ackReply        = []byte("+ACK")
	nakReply        = []byte("-NAK")
	inProgressReply = []byte("+WPI")
)

// pendingAckTable sends every reply for one consumer's messages. A message stays in it
// until its final reply is published. All replies are published under mu: otherwise
// a lease renewal could follow a delayed nak, and would erase the delay.
type pendingAckTable struct {
	client   *client.Client
	consumer atomic.Pointer[consumer]

	mu       sync.Mutex
	messages map[messageID]*inFlightMessage
	// recentAcks is a ring buffer that recognizes a redelivery which crossed with its ack.
	recentAcks      []messageID
	oldestAck       int
	highestSequence uint64
	lastAckSubject  string
	// unconfirmedCount counts the final replies since the last call of confirmReplies.
	unconfirmedCount int
	timer            *time.Timer
	// nextBurst is when timer fires, or zero.
	nextBurst, lastBurst time.Time
	isClosed             bool
}

func newPendingAckTable(c *client.Client, initial *consumer) *pendingAckTable {
	t := &pendingAckTable{client: c, messages: map[messageID]*inFlightMessage{}}
	t.consumer.Store(initial)
	t.timer = time.AfterFunc(maxBackOff, t.sendBurst)
	return t
}

// setConsumer renews every lease if the BackOff array has changed, because that shifts them.
func (t *pendingAckTable) setConsumer(c *consumer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if previous := t.consumer.Swap(c); !slices.Equal(previous.info.Config.BackOff, c.info.Config.BackOff) {
		for _, m := range t.messages {
			t.sendReply(m)
		}
	}
}

// add returns false if m is a redelivery of a message that this replica holds or has acknowledged.
func (t *pendingAckTable) add(m *inFlightMessage) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	mayBeRepeated := m.deliveryCount > 1 || m.sequence <= t.highestSequence
	t.highestSequence, t.lastAckSubject = max(t.highestSequence, m.sequence), m.ackSubject
	if held := t.messages[m.messageID]; held != nil && held.redeliverAt.IsZero() {
		held.deliveryCount, held.ackSubject, held.isTimedByArray = m.deliveryCount, m.ackSubject, false
		// Renewing at once would keep an ordered reader's expireLeases from working.
		if held.isSettled || len(t.consumer.Load().info.Config.BackOff) > 0 {
			t.scheduleReply(held, time.Now())
		}
		return false
	}
	if mayBeRepeated && slices.Contains(t.recentAcks, m.messageID) {
		_ = t.client.Conn.Publish(m.ackSubject, ackReply) // if this fails, the message comes again
		return false
	}
	t.messages[m.messageID] = m
	delay := leaseDelay
	if term, needsNak := t.getLeaseTerm(m); !needsNak {
		delay = term / 4
	}
	t.scheduleReply(m, time.Now().Add(delay))
	return true
}

// getLeaseTerm returns how long a renewal of m lasts. A +WPI renews for the array's
// entry, which must neither delay recovery from a crash nor expire in a short stall.
func (t *pendingAckTable) getLeaseTerm(m *inFlightMessage) (term time.Duration, needsNak bool) {
	c := t.consumer.Load()
	if entry := c.getAckWait(m.deliveryCount); entry <= c.lease && entry >= min(c.lease, 2*minBackOff) {
		return entry, false
	}
	return c.lease, true
}

func (t *pendingAckTable) getAckSubject(m *inFlightMessage) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return m.ackSubject
}

func (t *pendingAckTable) isSettled(m *inFlightMessage) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return m.isSettled
}

func (t *pendingAckTable) getSize() (messageCount, unconfirmedCount int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.messages), t.unconfirmedCount
}

// acknowledge settles m. If isDeferred is true, the caller must call it again to send the ack.
func (t *pendingAckTable) acknowledge(m *inFlightMessage, isDeferred bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case m.isSettled:
	case len(t.recentAcks) < maxRecentAcks:
		t.recentAcks = append(t.recentAcks, m.messageID)
	default:
		t.recentAcks[t.oldestAck], t.oldestAck = m.messageID, (t.oldestAck+1)%maxRecentAcks
	}
	m.isSettled = true
	if !isDeferred && t.messages[m.messageID] == m {
		t.sendReply(m)
	}
}

// startArrayWait sends a +WPI, from which the array's entry runs, if that entry ends at m.Due.
func (t *pendingAckTable) startArrayWait(m *inFlightMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.consumer.Load()
	entry := c.getAckWait(m.deliveryCount)
	excess := entry - time.Until(m.Due)
	// A +WPI does not advance the consumer's timer, which a nak has set to the end of the lease.
	if excess >= 0 && excess < arrayTolerance && (!m.hasNakLease || entry >= c.lease) {
		m.isTimedByArray = t.client.Conn.Publish(m.ackSubject, inProgressReply) == nil
		t.scheduleReply(m, time.Now().Add(entry/2))
	}
}

// redeliver settles m, and makes the server deliver it again at the given time.
func (t *pendingAckTable) redeliver(m *inFlightMessage, at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m.isSettled, m.redeliverAt = true, at
	switch {
	case m.isTimedByArray:
		delete(t.messages, m.messageID)
	case time.Until(at) > 0:
		t.scheduleReply(m, time.Now())
	default:
		t.sendReply(m)
	}
}

// release settles m, unless it is settled, and makes it available to any replica.
func (t *pendingAckTable) release(m *inFlightMessage) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m.isSettled {
		return
	}
	// The server does not store a plain nak, so after a restart only this one would count.
	_ = t.client.Conn.Publish(m.ackSubject, t.consumer.Load().getDelayedNak(m.deliveryCount, 0)) // sendReply detects a failure
	m.isSettled, m.redeliverAt = true, time.Now()
	t.sendReply(m)
}

// sendReply renews m's lease or sends its final reply. The caller holds mu.
func (t *pendingAckTable) sendReply(m *inFlightMessage) {
	c, reply := t.consumer.Load(), ackReply
	var term time.Duration
	switch {
	case !m.isSettled:
		term, m.hasNakLease = t.getLeaseTerm(m)
		reply, m.isTimedByArray = inProgressReply, false
		if m.hasNakLease {
			reply = c.getDelayedNak(m.deliveryCount, term)
		}
	case m.redeliverAt.IsZero():
	case time.Until(m.redeliverAt) > 0:
		reply = c.getDelayedNak(m.deliveryCount, time.Until(m.redeliverAt))
	default:
		reply = nakReply
	}
	switch err := t.client.Conn.Publish(m.ackSubject, reply); {
	case err != nil:
		t.scheduleReply(m, time.Now().Add(errorRetryDelay/2))
	case m.isSettled:
		delete(t.messages, m.messageID)
		t.unconfirmedCount++
	default:
		t.scheduleReply(m, time.Now().Add(term/4))
	}
}

// scheduleReply makes a burst include m at the given time, or as soon after as bursts may follow. The caller holds mu.
func (t *pendingAckTable) scheduleReply(m *inFlightMessage, at time.Time) {
	m.replyAt = at
	if at.Before(t.lastBurst.Add(burstInterval)) {
		// Aligned to the wall clock, so that busy replicas send their bursts together.
		at = t.lastBurst.Add(t.lastBurst.Truncate(burstInterval).Add(burstInterval).Sub(t.lastBurst.Round(0)))
	}
	if !t.isClosed && (t.nextBurst.IsZero() || at.Before(t.nextBurst)) {
		t.nextBurst = at
		t.timer.Reset(time.Until(at))
	}
}

func (t *pendingAckTable) sendBurst() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.nextBurst, t.lastBurst = time.Time{}, time.Now()
	for _, m := range t.messages {
		if m.replyAt.Sub(t.lastBurst) <= burstInterval {
			t.sendReply(m)
		} else {
			t.scheduleReply(m, m.replyAt)
		}
	}
}

// close releases the unsettled messages in log order, and sends every final reply.
func (t *pendingAckTable) close() {
	t.mu.Lock()
	t.isClosed = true
	t.timer.Stop()
	var unsettled []*inFlightMessage
	for _, m := range t.messages {
		if m.isSettled {
			t.sendReply(m)
		} else {
			unsettled = append(unsettled, m)
		}
	}
	t.mu.Unlock()
	slices.SortFunc(unsettled, compareSequences)
	for _, m := range unsettled {
		t.release(m)
	}
}

func compareSequences(a, b *inFlightMessage) int { return int(a.sequence - b.sequence) }

// confirmReplies waits until the server has processed every reply so far. It
// processes them in order, and responds even to one that means nothing.
func (t *pendingAckTable) confirmReplies(ctx context.Context) error {
	t.mu.Lock()
	subject := t.lastAckSubject
	t.unconfirmedCount = 0
	t.mu.Unlock()
	if subject == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, client.RequestTimeout)
	defer cancel()
	_, err := t.client.Conn.RequestWithContext(ctx, subject, []byte("+"))
	return t.client.ExplainError(ignoreError(err, nats.ErrNoResponders))
}
