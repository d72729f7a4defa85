// Package natsjetstream stores events in NATS JetStream, embedded or external.
//
// A topic has two streams. The event stream is its log, which each cursor reads
// through a durable consumer. The state stream holds retry queues, parked events,
// progress records and small values. A retry waits in one of three ways:
//
//   - Natively, as a pending message that the consumer redelivers (native_backoff.go).
//   - As a copy in a delay bucket of a retry queue (retry_queue.go, delay_buckets.go).
//   - In the engine, if it must keep its order (logReader.SaveProgress).
package natsjetstream

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/natsjetstream/internal/embedded"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backend/clientpool"
	"backstop.dev/shared/model"
)

// DefaultHistory is how long delivered events are kept for replay.
const DefaultHistory = 7 * 24 * time.Hour

// Connection says how to reach an external server. It holds secrets.
type Connection = config.Connection

// Options configure a Backend.
type Options struct {
	// Connection names an external server. Its fields override a topic's own.
	// If neither has a URL, the server is embedded.
	Connection Connection
	// DataDir is where the embedded server stores. Empty forbids embedding.
	DataDir string
	// NoSync lets the embedded server acknowledge an event before it is on the disk.
	NoSync bool
	// Replicas is for streams that do not set their own. Zero means 1.
	Replicas int
	// History is DefaultHistory when zero.
	History time.Duration
	// Logger is slog.Default when nil.
	Logger *slog.Logger
}

// Check finds at start what would keep topics from opening. It creates nothing.
func (o Options) Check() error {
	if o.Connection.URL == "" && embedded.HasStore(o.DataDir) {
		lockFile, err := embedded.LockDataDir(o.DataDir)
		if err != nil {
			return err
		}
		lockFile.Close()
	}
	return o.Connection.Validate()
}

// Backend implements backend.Backend.
type Backend struct {
	options Options
	clients *clientpool.Pool[Connection, *client.Client]

	mu sync.Mutex
	// releaseEmbedded is set once the embedded server has started, which then runs until Close.
	releaseEmbedded func()
}

// New returns a Backend, which connects when it is first used.
func New(o Options) *Backend {
	o.History, o.Logger = cmp.Or(o.History, DefaultHistory), cmp.Or(o.Logger, slog.Default())
	dial := func(c Connection) (*client.Client, error) {
		return client.Dial(c, embedded.Options{DataDir: o.DataDir, SyncAlways: !o.NoSync, Logger: o.Logger})
	}
	return &Backend{options: o, clients: clientpool.New(dial, (*client.Client).Close)}
}

// acquireClient returns the client for a topic's own connection settings, and its release function.
func (b *Backend) acquireClient(topicConnection Connection) (*client.Client, func(), error) {
	connection := b.options.Connection.Override(topicConnection)
	c, release, err := b.clients.Acquire(connection)
	if err != nil {
		return nil, nil, err
	}
	b.clients.Remember(connection.GetServerID(), connection)
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.Embedded != nil && b.releaseEmbedded == nil {
		b.releaseEmbedded = release
		return c, func() {}, nil
	}
	return c, release, nil
}

// Open implements backend.Backend.
func (b *Backend) Open(ctx context.Context, t *model.Topic) (backend.Log, error) {
	settings, _ := t.Settings.(config.Settings)
	c, release, err := b.acquireClient(settings.Connection)
	if err != nil {
		return nil, err
	}
	l := newLog(c, b.options, t, settings)
	l.releaseClient = release
	if err := l.open(ctx); err != nil {
		defer release()
		return nil, c.ExplainError(err)
	}
	return l, nil
}

func (b *Backend) withClient(connection Connection, call func(*client.Client) error) error {
	c, release, err := b.acquireClient(connection)
	if err != nil {
		return err
	}
	defer release()
	return c.ExplainError(call(c))
}

// forEachServer covers the servers that topics have used and the default one, but
// does not start an embedded server that has stored nothing.
func (b *Backend) forEachServer(call func(*client.Client) error) error {
	connections, defaultURL := b.clients.ListConfigs(), b.options.Connection.URL
	isListed := slices.ContainsFunc(connections, func(c Connection) bool { return c.URL == defaultURL })
	if !isListed && (defaultURL != "" || embedded.HasStore(b.options.DataDir)) {
		connections = append(connections, Connection{})
	}
	for _, connection := range connections {
		if err := b.withClient(connection, call); err != nil {
			return err
		}
	}
	return nil
}

// List implements backend.Backend.
func (b *Backend) List(ctx context.Context) (stored []backend.Stored, err error) {
	listed := map[model.Ref]bool{} // two URLs can name one server
	err = b.forEachServer(func(c *client.Client) error {
		topics, err := listTopics(ctx, c)
		for _, topic := range topics {
			if listed[topic] {
				continue
			}
			listed[topic] = true
			subscriptions, err := listSubscriptions(ctx, newStateStream(c, topic))
			if err != nil {
				return fmt.Errorf("listing the subscriptions of %s: %w", topic, err)
			}
			stored = append(stored, backend.Stored{Topic: topic})
			for _, subscription := range subscriptions {
				stored = append(stored, backend.Stored{Topic: topic, Subscription: &subscription})
			}
		}
		return err
	})
	return stored, err
}

// IsPrivate implements backend.Private. Only the embedded server is private.
func (b *Backend) IsPrivate() bool {
	connections := append(b.clients.ListConfigs(), b.options.Connection)
	return !slices.ContainsFunc(connections, func(c Connection) bool { return c.URL != "" })
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, s backend.Stored) error {
	return b.forEachServer(func(c *client.Client) error { return removeStored(ctx, c, s.Topic, s.Subscription) })
}

// RemoveFrom implements backend.Remover.
func (b *Backend) RemoveFrom(ctx context.Context, t *model.Topic, subscription *model.Ref) error {
	settings, _ := t.Settings.(config.Settings)
	return b.withClient(settings.Connection, func(c *client.Client) error { return removeStored(ctx, c, t.Ref, subscription) })
}

// Close implements backend.Backend.
func (b *Backend) Close(context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.releaseEmbedded != nil {
		b.releaseEmbedded()
		b.releaseEmbedded = nil
	}
	return nil
}
