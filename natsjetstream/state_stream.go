package natsjetstream

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/model"
)

// The suffixes of the subjects of a cursor's records. See also queueLayouts.
const (
	// progressSuffix is followed by the generation and the sequence of a pending message.
	progressSuffix = "wait.held."
	parkedSuffix   = "parked"
	// pendingSuffix matches every record that is not parked.
	pendingSuffix = "*.>"
	// legacyFreshSuffix has the events that formats 1 and 2 released before their first attempt.
	legacyFreshSuffix = "due.fresh"
)

const (
	// minPurgeCount is the fewest records for which a purge is cheaper than single deletions.
	minPurgeCount = 16
	// maxConcurrentDeletes bounds the requests of one call.
	maxConcurrentDeletes = 32
)

// stateStream is a topic's second stream. It is a work queue with no limits: a
// record stays until it is acknowledged or deleted.
type stateStream struct {
	client       *client.Client
	name, prefix string
	writer       client.Writer
	handle       atomic.Pointer[streamHandle]
	// infoHandle is a second handle, because Info would undo newStreamHandle.
	infoHandle atomic.Pointer[jetstream.Stream]
}

func newStateStream(c *client.Client, topic model.Ref) *stateStream {
	return &stateStream{
		client: c, writer: client.Writer{Client: c},
		name: config.StateStreamPrefix + getStoredName(topic), prefix: "backstop." + getResourceID(topic) + ".side.",
	}
}

func (s *stateStream) getValueSubject(storeID, key string) string {
	return s.prefix + "value." + storeID + "." + key
}

// getNotificationSubject returns the subject, outside any stream, on which replicas announce changes.
func (s *stateStream) getNotificationSubject(storeID string) string {
	return "backstop-changed." + s.prefix + storeID
}

func (s *stateStream) getInfo(ctx context.Context, option jetstream.StreamInfoOpt) (*jetstream.StreamInfo, error) {
	if s.infoHandle.Load() == nil {
		stream, err := s.client.JS.Stream(ctx, s.name)
		if err != nil {
			return nil, err
		}
		s.infoHandle.Store(&stream)
	}
	return (*s.infoHandle.Load()).Info(ctx, option)
}

// newRollupMessage returns a message that replaces the earlier ones on its subject.
func newRollupMessage(subject string, value []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: value, Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}}
}

// purgeSubject deletes the records on subject before the sequence end, or all if end is zero.
func (s *stateStream) purgeSubject(ctx context.Context, subject string, end uint64) error {
	return s.handle.Load().Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(end))
}

// purgeOldest deletes, in one request, the oldest records on subject as far as their
// sequences are in the set. It returns the sequence before which all are deleted.
func (s *stateStream) purgeOldest(ctx context.Context, subject string, sequences map[uint64]bool) (end uint64, err error) {
	if len(sequences) < minPurgeCount {
		return 0, nil
	}
	// Only the server knows whether a gap in the set has another record on subject.
	for {
		next, err := s.handle.Load().getNextMessage(ctx, subject, end)
		if err != nil {
			return 0, err
		}
		if next == nil || !sequences[next.Sequence] {
			break
		}
		for end = next.Sequence; sequences[end]; {
			end++
		}
	}
	if end == 0 {
		return 0, nil
	}
	return end, s.purgeSubject(ctx, subject, end)
}

// deleteRecords deletes the records on subject that have the sequences. It ignores those that are gone.
func (s *stateStream) deleteRecords(ctx context.Context, subject string, sequences map[uint64]bool) error {
	end, err := s.purgeOldest(ctx, subject, sequences)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentDeletes)
	for sequence := range sequences {
		if sequence >= end {
			group.Go(func() error { return s.deleteRecord(ctx, sequence) })
		}
	}
	return group.Wait()
}

func (s *stateStream) deleteRecord(ctx context.Context, sequence uint64) error {
	err := s.handle.Load().DeleteMsg(ctx, sequence)
	if err != nil {
		// The error of DeleteMsg does not say whether the record was already gone.
		if _, getErr := s.handle.Load().GetMsg(ctx, sequence); getErr != nil && ignoreError(getErr, jetstream.ErrMsgNotFound) == nil {
			return nil
		}
	}
	return err
}

// readPage returns up to maxCount records on subject after a sequence, and how many
// follow them. It is a batched direct get, which nats.go lacks. In a cluster the
// result can lag behind the leader.
func (s *stateStream) readPage(ctx context.Context, subject string, after uint64, maxCount int) (page []jetstream.RawStreamMsg, remaining int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, client.RequestTimeout)
	defer cancel()
	responses, inbox := make(chan *nats.Msg, maxCount+1), s.client.Conn.NewInbox()
	subscription, err := s.client.Conn.ChanSubscribe(inbox, responses)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	request, _ := json.Marshal(server.JSApiMsgGetRequest{Seq: after + 1, NextFor: subject, Batch: maxCount, MaxBytes: bulkPullBytes}) // no field can fail
	if err := s.client.Conn.PublishRequest(fmt.Sprintf(server.JSDirectMsgGetT, s.name), inbox, request); err != nil {
		return nil, 0, err
	}
	var previous uint64
	for {
		select {
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case m := <-responses:
			if sequence, err := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64); err == nil {
				// A reconnect or a route failure can drop responses, and movePage purges through the last record.
				if preceding := m.Header.Get(server.JSLastSequence); preceding != strconv.FormatUint(previous, 10) {
					return nil, 0, fmt.Errorf("stream %s: a direct get lost record %s, which precedes record %d", s.name, preceding, sequence)
				}
				previous = sequence
				page = append(page, jetstream.RawStreamMsg{Subject: m.Header.Get(jetstream.SubjectHeader), Sequence: sequence, Header: m.Header, Data: m.Data})
				continue
			}
			if status := m.Header.Get(statusHeader); status != "204" && status != "404" {
				return nil, 0, fmt.Errorf("stream %s is not available: status %s", s.name, status)
			}
			remaining, _ = strconv.ParseInt(m.Header.Get(server.JSNumPending), 10, 64)
			return page, remaining, nil
		}
	}
}

// scanRecords yields the records on subject after a sequence, and then any error with an empty record.
func (s *stateStream) scanRecords(ctx context.Context, subject string, after uint64) iter.Seq2[jetstream.RawStreamMsg, error] {
	return func(yield func(jetstream.RawStreamMsg, error) bool) {
		for {
			page, remaining, err := s.readPage(ctx, subject, after, 512)
			if err != nil {
				yield(jetstream.RawStreamMsg{}, err)
			}
			for _, m := range page {
				after = m.Sequence
				if !yield(m, nil) {
					return
				}
			}
			if remaining == 0 {
				return
			}
		}
	}
}
