package natsjetstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/natsjetstream/internal/routing"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// The keys of a stream's metadata.
const (
	metaFormat = "backstop.format"
	metaTopic  = "backstop.topic"
	// metaEvents, on the state stream, names the event stream.
	metaEvents = "backstop.events"
	// metaIncarnation distinguishes a stream from an earlier one of the same name,
	// whose sequences identified other events.
	metaIncarnation = "backstop.incarnation"
	// metaAdopted marks a stream that Backstop did not create, and never deletes.
	metaAdopted = "backstop.adopted"
)

// maxConsumers lifts the server's default limit, which -1 does not.
const maxConsumers = 100_000

// streamHandle is a jetstream.Stream whose gets go to the stream's leader. Do not call its Info.
type streamHandle struct {
	jetstream.Stream
	config *jetstream.StreamConfig
}

func newStreamHandle(stream jetstream.Stream) *streamHandle {
	handle := &streamHandle{Stream: stream, config: new(stream.CachedInfo().Config)}
	// While this is true nats.go uses direct gets, which a lagging follower may serve.
	stream.CachedInfo().Config.AllowDirect = false
	return handle
}

// getNextMessage returns the first message on subject at or after sequence, or nil.
func (h *streamHandle) getNextMessage(ctx context.Context, subject string, sequence uint64) (*jetstream.RawStreamMsg, error) {
	m, err := h.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(subject))
	return m, ignoreError(err, jetstream.ErrMsgNotFound)
}

func ignoreError(err, ignored error) error {
	if errors.Is(err, ignored) {
		return nil
	}
	return err
}

// ensureStreams creates the topic's streams. It changes existing ones only if update is true.
func (l *topicLog) ensureStreams(ctx context.Context, update bool) error {
	name, err := l.findEventStream(ctx)
	if err != nil {
		return err
	}
	events, err := l.ensureStream(ctx, name, update, l.configureEventStream)
	if err != nil {
		return err
	}
	state, err := l.ensureStream(ctx, l.state.name, update, func(c *jetstream.StreamConfig, _ bool) {
		c.Subjects = []string{l.state.prefix + ">"}
		c.Retention, c.MaxConsumers = jetstream.WorkQueuePolicy, maxConsumers
		c.Duplicates = 30 * time.Second // longer than the lease of a message that was copied but not acknowledged
		c.Storage, c.Replicas, c.Placement = events.config.Storage, events.config.Replicas, events.config.Placement
		c.AllowRollup, c.AllowDirect, c.AllowAtomicPublish = true, true, true
		c.RePublish = &jetstream.RePublish{
			Source: l.state.getValueSubject("*", backend.ControlKey), Destination: l.state.getNotificationSubject("{{wildcard(1)}}"), HeadersOnly: true,
		}
		c.Metadata[metaEvents], c.Metadata[metaFormat] = name, strconv.Itoa(stateStreamFormat)
	})
	if err != nil {
		return err
	}
	l.stream.Store(events)
	l.state.handle.Store(state)
	return l.updateRoutes(ctx, nil)
}

// updateRoutes stores the required attributes as routes, and adopts those that other replicas stored.
func (l *topicLog) updateRoutes(ctx context.Context, required map[string][]string) error {
	var routes []string
	err := backend.UpdateState(ctx, l.store, routesKey, func(stored []byte) ([]byte, error) {
		routes = slices.Clone(l.router.GetRoutes())
		if stored != nil {
			if err := decodeValue(stored, &routes); err != nil {
				return nil, err
			}
		}
		routes = routing.AppendRoutes(routes, required)
		if len(routes) == 0 {
			return nil, nil
		}
		return encodeValue(routes), nil
	})
	if err == nil {
		l.router.SetRoutes(routes)
	}
	return err
}

// findEventStream prefers the user's choice, then the stream already in use,
// then one that eventing-natss left.
func (l *topicLog) findEventStream(ctx context.Context) (string, error) {
	if name := l.settings.Stream.OverrideName; name != "" {
		return name, nil
	}
	stream, err := l.client.JS.Stream(ctx, l.state.name)
	if err == nil {
		return stream.CachedInfo().Config.Metadata[metaEvents], checkStream(stream.CachedInfo().Config, l.ref)
	}
	name, subject := getNatssNames(l.ref)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = l.client.JS.Stream(ctx, name)
	}
	// The stream names of eventing-natss can collide, and its subjects cannot.
	if err == nil && slices.ContainsFunc(stream.CachedInfo().Config.Subjects, func(s string) bool { return strings.HasPrefix(s, subject) }) {
		return name, nil
	}
	return getEventStreamName(l.ref), ignoreError(err, jetstream.ErrStreamNotFound)
}

func (l *topicLog) configureEventStream(c *jetstream.StreamConfig, exists bool) {
	if exists && c.Metadata[metaIncarnation] == "" {
		c.Metadata[metaAdopted] = "true"
	}
	c.Metadata[metaIncarnation] = cmp.Or(c.Metadata[metaIncarnation], rand.Text())
	if c.Metadata[metaAdopted] == "" { // a setting that the user removed returns to its default
		c.Subjects, c.Sources, c.Placement = nil, nil, nil
		c.MaxConsumers, c.MaxMsgs, c.MaxBytes, c.MaxAge, c.MaxMsgSize, c.Discard = -1, -1, -1, 0, -1, jetstream.DiscardOld
		c.Replicas = cmp.Or(l.options.Replicas, c.Replicas)
	}
	if c.MaxConsumers <= 0 {
		c.MaxConsumers = maxConsumers
	}
	l.settings.Stream.Config.ApplyTo(c)
	if c.Mirror != nil {
		return
	}
	c.AllowAtomicPublish = true
	c.Subjects = slices.Compact(slices.Sorted(slices.Values(append(c.Subjects, l.subjectPrefix+">"))))
	if l.dedupWindow > 0 {
		c.Duplicates = max(l.dedupWindow, 100*time.Millisecond) // the server's minimum
	} else if c.MaxAge > 0 {
		c.Duplicates = min(c.Duplicates, c.MaxAge)
	}
}

func (l *topicLog) ensureStream(ctx context.Context, name string, update bool, configure func(c *jetstream.StreamConfig, exists bool)) (*streamHandle, error) {
	topic, _ := json.Marshal(l.ref) // no field can fail
	buildConfig := func(c jetstream.StreamConfig, exists bool) jetstream.StreamConfig {
		metadata := map[string]string{metaFormat: strconv.Itoa(formatVersion), metaTopic: string(topic)}
		maps.Copy(metadata, c.Metadata)
		c.Subjects, c.Metadata = slices.Clone(c.Subjects), metadata
		configure(&c, exists)
		return c
	}
	stream, err := l.client.JS.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = l.client.JS.CreateStream(ctx, buildConfig(jetstream.StreamConfig{Name: name}, false))
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // by another replica
			stream, err = l.client.JS.Stream(ctx, name)
		}
	}
	if err == nil {
		err = checkStream(stream.CachedInfo().Config, l.ref)
	}
	if err == nil && update {
		if desired := buildConfig(stream.CachedInfo().Config, true); !reflect.DeepEqual(desired, stream.CachedInfo().Config) {
			stream, err = l.client.JS.UpdateStream(ctx, desired)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", name, err)
	}
	return newStreamHandle(stream), nil
}

// checkStream refuses a stream that the topic must not use.
func checkStream(c jetstream.StreamConfig, topic model.Ref) error {
	owner, hasOwner := getStreamOwner(c)
	switch {
	case hasOwner && owner != topic:
		return fmt.Errorf("it belongs to %s", owner)
	case hasOwner:
		version, _ := strconv.Atoi(c.Metadata[metaFormat])
		return checkFormat(version, stateStreamFormat)
	case c.Retention == jetstream.WorkQueuePolicy:
		return errors.New(config.WorkQueueUnsupported)
	case c.NoAck:
		return errors.New(config.NoAckUnsupported)
	}
	return nil
}

func getStreamOwner(c jetstream.StreamConfig) (topic model.Ref, ok bool) {
	ok = json.Unmarshal([]byte(c.Metadata[metaTopic]), &topic) == nil
	return topic, ok
}
