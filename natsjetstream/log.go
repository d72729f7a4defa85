package natsjetstream

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/natsjetstream/internal/routing"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

const (
	// resyncInterval is how often a replica reads the state whose change notifications it may have missed.
	resyncInterval = time.Minute
	// errorRetryDelay is the delay before background work repeats a failed request.
	errorRetryDelay = 500 * time.Millisecond
)

// topicLog implements backend.Log.
type topicLog struct {
	client        *client.Client
	releaseClient func()
	options       Options
	logger        *slog.Logger
	ref           model.Ref
	settings      config.Settings
	dedupWindow   time.Duration
	subjectPrefix string
	router        *routing.Router
	writer        client.Writer
	state         *stateStream
	store         *stateStore

	// stream is a handle on the event stream, with its configuration as last read.
	stream atomic.Pointer[streamHandle]
	// streamError is why the streams could not be found or created again, or nil.
	streamError   atomic.Pointer[error]
	streamMissing chan struct{}
	cursors       sync.Map // of *cursor, by ID
	notifications *nats.Subscription
	stop          context.CancelFunc
	tasks         sync.WaitGroup
}

func newLog(c *client.Client, o Options, t *model.Topic, settings config.Settings) *topicLog {
	prefix, state := "backstop."+getResourceID(t.Ref)+".event.", newStateStream(c, t.Ref)
	l := &topicLog{
		client: c, options: o, logger: o.Logger.With("topic", t.String()), ref: t.Ref, settings: settings,
		dedupWindow:   cmp.Or(t.Deduplication, settings.Stream.Config.DuplicateWindow.Duration),
		subjectPrefix: prefix, router: routing.New(prefix), writer: client.Writer{Client: c},
		state: state, streamMissing: make(chan struct{}, 1),
	}
	l.store = newStateStore(l, topicStoreID)
	return l
}

func (l *topicLog) open(ctx context.Context) (err error) {
	session := l.client.GetSession()
	if err := l.ensureStreams(ctx, true); err != nil {
		return err
	}
	l.notifications, err = l.client.Conn.Subscribe(l.state.getNotificationSubject("*"), func(m *nats.Msg) {
		id := strings.TrimPrefix(m.Subject, l.state.getNotificationSubject(""))
		if c, ok := l.cursors.Load(id); ok {
			c.(*cursor).handleNotification(string(m.Data))
		} else if id == topicStoreID {
			wake.Signal(l.store.changed)
		}
	})
	if err != nil {
		return err
	}
	ctx, l.stop = context.WithCancel(context.Background())
	l.tasks.Go(func() { l.runResync(ctx, session) })
	l.tasks.Go(func() { l.runTrimming(ctx) })
	return nil
}

// runResync creates the streams again if a restart or an operator removed them, and
// makes the cursors read the changes that they missed while disconnected.
func (l *topicLog) runResync(ctx context.Context, session *client.Session) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-session.Replaced:
		case <-l.streamMissing:
		case <-time.After(resyncInterval):
		}
		session = l.client.GetSession()
		if err := l.ensureStreams(ctx, false); err != nil {
			l.streamError.Store(new(l.client.ExplainError(err)))
			wake.Signal(l.streamMissing)
		} else {
			l.streamError.Store(nil)
			wake.Signal(l.store.changed)
			for _, c := range l.cursors.Range {
				c.(*cursor).resync()
			}
		}
		wake.Sleep(ctx, errorRetryDelay)
	}
}

// explainError is Client.ExplainError, and starts a resync if a stream may be missing.
func (l *topicLog) explainError(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrNoStreamResponse) || errors.Is(err, nats.ErrNoResponders) {
		wake.Signal(l.streamMissing)
	}
	return l.client.ExplainError(err)
}

func (l *topicLog) getStreamConfig() *jetstream.StreamConfig { return l.stream.Load().config }

// Check implements backend.Log.
func (l *topicLog) Check() error {
	if err := l.streamError.Load(); err != nil {
		return cmp.Or(l.client.Check(), *err)
	}
	return l.client.Check()
}

// Append implements backend.Log.
func (l *topicLog) Append(ctx context.Context, events []*event.Event) error {
	if err := l.checkWritable(); err != nil {
		return err
	}
	maxPayload, maxMsgSize := int(l.client.Conn.MaxPayload()), int(l.getStreamConfig().MaxMsgSize)
	writes := make([]*client.Write, len(events))
	for i, e := range events {
		if e.Accepted.IsZero() {
			e.Accepted = time.Now()
		}
		m := encodeEvent(l.router.GetSubject(e), e)
		if l.dedupWindow > 0 {
			if key, ok := e.DeduplicationKey(); ok {
				m.Header[jetstream.MsgIDHeader] = []string{base64.RawURLEncoding.EncodeToString(key[:])}
			}
		}
		if !fitsPayload(m, maxPayload, copyHeadroom) {
			return fmt.Errorf("%w: the NATS server's max_payload leaves %d bytes for an event", backend.ErrTooLarge, maxPayload-copyHeadroom)
		}
		if maxMsgSize > 0 && !fitsPayload(m, maxMsgSize, 0) {
			return fmt.Errorf("%w: the stream's maxMsgSize is %d", backend.ErrTooLarge, maxMsgSize)
		}
		writes[i] = &client.Write{Msg: m}
	}
	err := l.writer.Store(ctx, writes)
	switch {
	case err == nil:
		return nil
	case client.HasErrorCode(err, server.JSStreamStoreFailedF) && strings.Contains(err.Error(), "maximum"):
		return fmt.Errorf("%w: the stream is at its limit: %w", backend.ErrFull, err)
	}
	return fmt.Errorf("JetStream did not store the event: %w", l.explainError(err))
}

func (l *topicLog) checkWritable() error {
	if l.getStreamConfig().Mirror != nil {
		return errors.New("the stream is a mirror, which takes events from its origin only")
	}
	if l.client.Embedded != nil {
		return cmp.Or(l.client.Embedded.CheckFreeSpace(), l.client.Check())
	}
	return l.client.Check()
}

// GetBounds implements backend.Log.
func (l *topicLog) GetBounds(ctx context.Context) (backend.Bounds, error) {
	info, err := l.getStreamInfo(ctx)
	if err != nil {
		return backend.Bounds{}, err
	}
	state := info.State
	bounds := backend.Bounds{
		First: backend.Offsets{int64(max(state.FirstSeq, 1))}, Next: backend.Offsets{int64(state.LastSeq + 1)},
		Trimmed: state.FirstSeq > 1, Oldest: state.FirstTime, Retention: getRetention(info),
	}
	if state.Msgs == 0 {
		bounds.Oldest = state.LastTime
	}
	return bounds, nil
}

func (l *topicLog) getStreamInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := l.client.JS.Stream(ctx, l.getStreamConfig().Name)
	if err != nil {
		return nil, l.explainError(err)
	}
	return stream.CachedInfo(), nil
}

// Locate implements backend.Log.
func (l *topicLog) Locate(ctx context.Context, t time.Time) (backend.Offsets, error) {
	info, err := l.getStreamInfo(ctx)
	switch {
	case err != nil:
		return nil, err
	case info.State.Msgs == 0 || t.After(info.State.LastTime):
		return backend.Offsets{int64(info.State.LastSeq + 1)}, nil
	case !t.After(info.State.FirstTime): // the server cannot represent a time before 1678
		return backend.Offsets{int64(info.State.FirstSeq)}, nil
	}
	// nats.go cannot get a message by time.
	ctx, cancel := context.WithTimeout(ctx, client.RequestTimeout)
	defer cancel()
	request, _ := json.Marshal(server.JSApiMsgGetRequest{StartTime: &t, NextFor: ">"}) // no field can fail
	reply, err := l.client.Conn.RequestWithContext(ctx, fmt.Sprintf(server.JSApiMsgGetT, info.Config.Name), request)
	var response server.JSApiMsgGetResponse
	if err == nil {
		err = json.Unmarshal(reply.Data, &response)
	}
	if server.IsNatsErr(response.ToError(), server.JSNoMessageFoundErr) { // the last messages were deleted
		return backend.Offsets{int64(info.State.LastSeq + 1)}, nil
	}
	if err := cmp.Or(err, response.ToError()); err != nil {
		return nil, l.explainError(err)
	}
	return backend.Offsets{int64(response.Message.Sequence)}, nil
}

// Scan implements backend.Log. It uses no consumer, which would count against the
// stream's limit and, under Interest retention, would change what is kept.
func (l *topicLog) Scan(ctx context.Context, from, to backend.Offsets, yield func(*backend.Delivery) bool) error {
	var builder event.Builder
	for next := uint64(max(from.Get(0), 1)); int64(next) < to.Get(0); {
		m, err := l.stream.Load().getNextMessage(ctx, ">", next)
		if m == nil || int64(m.Sequence) >= to.Get(0) {
			return l.explainError(err)
		}
		d := &backend.Delivery{Offset: int64(m.Sequence)}
		d.Event, d.Progress, err = decodeEvent(&builder, m.Header, m.Data, m.Time)
		if err != nil || !yield(d) {
			return err
		}
		next = m.Sequence + 1
	}
	return nil
}

// StateStore implements backend.Log.
func (l *topicLog) StateStore() backend.StateStore { return l.store }

// Close implements backend.Log.
func (l *topicLog) Close(context.Context) error {
	l.stop()
	l.tasks.Wait()
	_ = l.notifications.Unsubscribe() // it fails only on a closed connection
	l.releaseClient()
	return nil
}
