package natsjetstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/event"
	"backstop.dev/shared/wake"
)

const (
	statusHeader = "Status"
	maxPullCount = 512
	// A pull that waits for messages is small, because any number of them can be
	// served at once. A backlog is read in bulk pulls, which Client.BulkPulls limits.
	waitingPullBytes = 32 << 10
	bulkPullBytes    = 2 << 20
	pullExpiry       = 15 * time.Second
)

var errConnectionLost = errors.New("the connection to NATS was lost")

// puller fills a reader's buffer from one consumer. It sends its own pull requests,
// because those of nats.go cannot limit both count and bytes without waiting.
type puller struct {
	reader        *reader
	name          string
	acks          *pendingAckTable
	deleter       *recordDeleter
	nativeRetries nativeRetryCache
	// recovery is nil unless the consumer's messages must be returned in log order.
	recovery *recovery
	demand   chan struct{}

	// reader.mu guards these. cancel is nil while the puller is stopped or stopping.
	cancel  context.CancelFunc
	stopped chan struct{}

	// Only the puller's goroutine uses these.
	inbox     string
	responses chan *nats.Msg
	pullCount int
	builder   event.Builder
	// The last deleteOrphanRecords ran in checkedSession at checkedAt, and returned highestRecorded.
	checkedSession  *client.Session
	checkedAt       time.Time
	highestRecorded uint64
}

// newPuller returns a stopped puller, whose deleter covers recordSubject.
func newPuller(r *reader, c *consumer, recordSubject string) *puller {
	return &puller{
		reader: r, name: c.info.Name, acks: newPendingAckTable(r.cursor.client, c), demand: make(chan struct{}, 1),
		deleter: &recordDeleter{state: r.cursor.state, subject: recordSubject}, nativeRetries: nativeRetryCache{retries: map[messageID]progressRecord{}},
	}
}

// run pulls until ctx ends. No pull is then outstanding.
func (p *puller) run(ctx context.Context) {
	// responses has capacity for a pull that timed out, and the next.
	p.inbox, p.responses = p.reader.cursor.client.Conn.NewInbox()+".", make(chan *nats.Msg, 2*maxPullCount+16)
	subscription, err := p.reader.cursor.client.Conn.ChanSubscribe(p.inbox+"*", p.responses)
	if err != nil {
		p.reader.revoke(err)
		return
	}
	defer p.drain(ctx, subscription)
	if p.recovery != nil {
		p.recovery.recoverPending(ctx)
	}
	for maxBytes := waitingPullBytes; ctx.Err() == nil; {
		p.reader.mu.Lock()
		maxCount := p.reader.getPullCount(p.recovery != nil)
		p.reader.mu.Unlock()
		if maxCount == 0 {
			select {
			case <-p.demand:
			case <-ctx.Done():
			}
			continue
		}
		count, reachedLimit, err := p.pull(ctx, maxCount, maxBytes)
		switch {
		case err != nil && ctx.Err() == nil:
			p.reader.cursor.log.logger.Debug("a pull failed", "consumer", p.name, "error", err)
			p.reader.source.handlePullError(ctx, p, err)
			wake.Sleep(ctx, 200*time.Millisecond)
		case !reachedLimit:
			maxBytes = waitingPullBytes
		case count == 0 && maxBytes > waitingPullBytes: // the next message is larger
			maxBytes = min(2*maxBytes, 1<<30)
		default:
			maxBytes = min(bulkPullBytes, p.reader.options.ReadAhead.GetLimit())
		}
	}
}

// pull makes one request and admits its messages. It waits for messages only if maxBytes is waitingPullBytes.
func (p *puller) pull(ctx context.Context, maxCount, maxBytes int) (count int, reachedLimit bool, err error) {
	natsClient, info := p.reader.cursor.client, p.acks.consumer.Load().info
	session := natsClient.GetSession()
	p.admitReceived(ctx)
	// The connection is usable before its session is replaced, and preparePull must see the new session.
	if session.Err() != nil {
		return 0, false, errConnectionLost
	}
	if err := p.reader.source.preparePull(ctx, p, session); err != nil {
		return 0, false, err
	}
	request := server.JSApiConsumerGetNextRequest{Batch: maxCount, MaxBytes: maxBytes, NoWait: maxBytes != waitingPullBytes}
	if request.NoWait {
		select {
		case natsClient.BulkPulls <- struct{}{}:
			defer func() { <-natsClient.BulkPulls }()
		case <-ctx.Done():
			return 0, false, ctx.Err()
		}
		// Without an expiry, a request that these settings block never ends.
		if info.Config.MaxAckPending > 0 || info.Config.ReplayPolicy == jetstream.ReplayOriginalPolicy {
			request.Expires = 50 * time.Millisecond
		}
	} else {
		request.Expires = cmp.Or(p.reader.cursor.log.settings.Consumer.FetchMaxWait.Duration, pullExpiry)
	}
	p.pullCount++
	replySubject := p.inbox + strconv.Itoa(p.pullCount)
	body, _ := json.Marshal(request) // no field can fail
	if err := natsClient.Conn.PublishRequest(jetstream.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+info.Stream+"."+p.name, replySubject, body); err != nil {
		return 0, false, err
	}
	timeout := time.NewTimer(request.Expires + client.RequestTimeout)
	defer timeout.Stop()
	for count < maxCount && maxBytes > 0 {
		m, err := p.receive(ctx, session, timeout.C)
		if err != nil {
			return count, false, err
		}
		if m.Reply != "" {
			count, maxBytes = count+1, maxBytes-m.Size()
			p.admit(ctx, m)
			continue
		}
		switch status, description := m.Header.Get(statusHeader), m.Header.Get("Description"); {
		case m.Subject != replySubject || strings.HasPrefix(description, "Batch Completed"):
		case strings.HasPrefix(description, "Message Size Exceeds"):
			// In a cluster this status can arrive before the messages that did fit.
			unsentCount, _ := strconv.Atoi(m.Header.Get(server.JSPullRequestPendingMsgs))
			maxCount -= unsentCount
		case status == "404" || status == "408":
			return count, false, nil
		default:
			return count, false, fmt.Errorf("JetStream responded %s %s", status, description)
		}
	}
	return count, true, nil
}

func (p *puller) receive(ctx context.Context, session *client.Session, timeout <-chan time.Time) (*nats.Msg, error) {
	if len(p.responses) > 0 { // these come before any error
		return <-p.responses, nil
	}
	select {
	case m := <-p.responses:
		return m, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-session.Done():
		return nil, errConnectionLost
	case <-timeout:
		return nil, errors.New("JetStream did not respond to a pull")
	}
}

func (p *puller) admit(ctx context.Context, raw *nats.Msg) {
	metadata, ok := parseAckSubject(raw.Reply)
	if !ok {
		return
	}
	if p.recovery != nil {
		p.recovery.observeDelivery(metadata)
	}
	m := &inFlightMessage{messageID: metadata.messageID, puller: p, deliveryCount: metadata.deliveryCount, ackSubject: raw.Reply}
	m.unreadCount = metadata.unreadCount
	if p.acks.add(m) {
		p.reader.source.admit(ctx, m, metadata.deliveryCount, raw)
	}
}

// admitReceived admits the messages of a pull that timed out or was canceled.
func (p *puller) admitReceived(ctx context.Context) {
	for len(p.responses) > 0 {
		p.admit(ctx, <-p.responses)
	}
}

// drain ends the outstanding pull, and admits what the server sent before it noticed,
// so that those messages can be released instead of waiting for their redelivery.
func (p *puller) drain(ctx context.Context, subscription *nats.Subscription) {
	session, closed := p.reader.cursor.client.GetSession(), subscription.StatusChanged(nats.SubscriptionClosed)
	if session.Err() == nil && subscription.Drain() == nil {
		select {
		case <-closed:
		case <-session.Done():
		case <-time.After(client.RequestTimeout / 2):
		}
	} else {
		_ = subscription.Unsubscribe()
	}
	p.admitReceived(ctx)
}

// flush waits until the server has processed the acks and deletions so far.
func (p *puller) flush(ctx context.Context) error {
	err := p.deleter.flush(ctx, 0)
	if _, unconfirmedCount := p.acks.getSize(); unconfirmedCount > 0 {
		return errors.Join(err, p.acks.confirmReplies(ctx))
	}
	return err
}

// discard stops a puller whose consumer was deleted. The caller holds reader.mu.
func (p *puller) discard() {
	if p.cancel != nil {
		p.cancel()
	} else if p.recovery != nil {
		close(p.recovery.done) // recoverPending will never run
	}
	p.acks.close()
}
