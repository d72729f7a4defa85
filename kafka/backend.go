// Package kafka stores events in Apache Kafka.
//
// A log is Knative's topic, with two internal topics. The retry topic has tiers,
// which delay records, and ready partitions, from which they are delivered. The
// compacted state topic holds the cursors, their checkpoints and their parked events.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/config"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backend/clientpool"
	"backstop.dev/shared/model"
)

type (
	// Settings is the type of model.Topic.Settings.
	Settings = config.Settings
	// SubscriptionSettings is the type of model.Subscription.Settings.
	SubscriptionSettings = config.SubscriptionSettings
	// Connection holds the addresses and credentials of a cluster.
	Connection = config.Connection
)

// ParseBrokers parses a comma-separated list of host:port.
func ParseBrokers(list string) ([]string, error) { return config.ParseBrokers(list) }

// DefaultSessionTimeout is the default of Options.SessionTimeout.
const DefaultSessionTimeout = 10 * time.Second

// Options configure a Backend.
type Options struct {
	// Brokers is host:port,host:port, for topics whose settings name none.
	Brokers string
	// SessionTimeout is how long a crashed replica keeps its partitions.
	SessionTimeout time.Duration
	Logger         *slog.Logger
}

// Backend implements backend.Backend and backend.Remover.
type Backend struct {
	options Options
	clients *clientpool.Pool[Connection, *client.Client]

	mu       sync.Mutex
	openLogs map[model.Ref]Settings
	// lastBrokers holds the cluster of each log that this process has opened.
	lastBrokers map[model.Ref]string
}

// New returns a backend that connects on first use.
func New(options Options) *Backend {
	options.SessionTimeout = cmp.Or(options.SessionTimeout, DefaultSessionTimeout)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	b := &Backend{options: options, clients: clientpool.New(newClient, (*client.Client).Close), openLogs: map[model.Ref]Settings{}, lastBrokers: map[model.Ref]string{}}
	if options.Brokers != "" {
		b.clients.Remember(options.Brokers, Connection{Brokers: options.Brokers})
	}
	return b
}

func newClient(c Connection) (*client.Client, error) {
	if c.Brokers == "" {
		return nil, errors.New("no Kafka brokers are set: pass --kafka-brokers, or set bootstrap.servers in the resource's ConfigMap")
	}
	seeds, err := ParseBrokers(c.Brokers)
	if err != nil {
		return nil, fmt.Errorf("the Kafka brokers: %w", err)
	}
	saramaConfig, err := c.NewSaramaConfig()
	if err != nil {
		return nil, err
	}
	return client.New(seeds, saramaConfig), nil
}

func (b *Backend) getSettings(t *model.Topic) (s Settings, found bool) {
	s, found = t.Settings.(Settings)
	s.Connection.Brokers = cmp.Or(s.Connection.Brokers, b.options.Brokers)
	return s, found
}

// Open implements backend.Backend.
func (b *Backend) Open(ctx context.Context, t *model.Topic) (backend.Log, error) {
	settings, found := b.getSettings(t)
	if !found {
		return nil, fmt.Errorf("%s has no Kafka settings", t.Ref)
	}
	c, releaseClient, err := b.clients.Acquire(settings.Connection)
	if err != nil {
		return nil, err
	}
	if err := b.reserveTopic(t.Ref, settings); err != nil {
		releaseClient()
		return nil, err
	}
	l := newLog(c, t, settings, b.options, func() {
		releaseClient()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.openLogs, t.Ref)
	})
	err = l.open(ctx, t.Ref, settings)
	if l.topics.GetLimits() != nil { // the connection works, so List and Remove can use it
		b.clients.Remember(settings.Connection.Brokers, settings.Connection)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close(ctx))
	}
	return l, nil
}

// reserveTopic refuses a topic that another resource uses. Knative's names allow
// that: a-b/c and a/b-c map to one topic.
func (b *Backend) reserveTopic(ref model.Ref, s Settings) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for otherRef, other := range b.openLogs {
		if otherRef != ref && other.Connection.Brokers == s.Connection.Brokers && other.Topic == s.Topic && !other.External && !s.External {
			return fmt.Errorf("%s already has the Kafka topic %s: rename one of them", otherRef, s.Topic)
		}
	}
	b.openLogs[ref], b.lastBrokers[ref] = s, s.Connection.Brokers
	return nil
}

func (b *Backend) forEachClient(connections []Connection, use func(*client.Client) error) error {
	for _, connection := range connections {
		c, release, err := b.clients.Acquire(connection)
		if err == nil {
			err = use(c)
			release()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// List implements backend.Backend, for the default cluster and those that were opened.
func (b *Backend) List(ctx context.Context) ([]backend.Stored, error) {
	stores := map[string]*state.Store{}
	err := b.forEachClient(b.clients.ListConfigs(), func(c *client.Client) error {
		existing, _, err := c.DescribeTopics(ctx)
		var loads errgroup.Group
		loads.SetLimit(8)
		for name := range existing {
			if !strings.HasPrefix(name, config.StateTopicPrefix) {
				continue
			}
			store := state.NewStore(c, name, false)
			stores[name] = store
			loads.Go(func() error {
				// A log that has a newer format, or was just deleted, must not hide the others.
				if err := store.Sync(ctx, state.RegistryPartition); !errors.Is(err, backend.ErrNewerFormat) && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
					return err
				}
				return nil
			})
		}
		return errors.Join(err, loads.Wait())
	})
	var stored []backend.Stored
	for _, store := range stores {
		if entry := store.GetEntry(state.LogName); entry != nil {
			stored = append(stored, backend.Stored{Topic: entry.Ref})
			for _, cursor := range store.ListCursors() {
				stored = append(stored, backend.Stored{Topic: entry.Ref, Subscription: &cursor.Ref})
			}
		}
	}
	getSortKey := func(s backend.Stored) string {
		return s.Topic.String() + " " + cmp.Or(s.Subscription, &model.Ref{}).String()
	}
	slices.SortFunc(stored, func(a, b backend.Stored) int { return strings.Compare(getSortKey(a), getSortKey(b)) })
	return stored, err
}

// Remove implements backend.Backend.
func (b *Backend) Remove(ctx context.Context, target backend.Stored) error {
	b.mu.Lock()
	brokers := b.lastBrokers[target.Topic]
	b.mu.Unlock()
	connections := slices.DeleteFunc(b.clients.ListConfigs(), func(c Connection) bool { return brokers != "" && c.Brokers != brokers })
	return b.forEachClient(connections, func(c *client.Client) error { return removeStored(ctx, c, target.Topic, target.Subscription) })
}

// RemoveFrom implements backend.Remover.
func (b *Backend) RemoveFrom(ctx context.Context, t *model.Topic, subscription *model.Ref) error {
	settings, _ := b.getSettings(t)
	return b.forEachClient([]Connection{settings.Connection}, func(c *client.Client) error { return removeStored(ctx, c, t.Ref, subscription) })
}

func removeStored(ctx context.Context, c *client.Client, topic model.Ref, subscription *model.Ref) error {
	names := topics.GetNames(topic)
	existing, _, err := c.DescribeTopics(ctx, names.State)
	if err != nil || len(existing) == 0 {
		return err
	}
	store := state.NewStore(c, names.State, false)
	if err := store.Sync(ctx, state.RegistryPartition); err != nil {
		return err
	}
	if subscription != nil {
		return removeCursor(ctx, c, store, state.GetCursorName(*subscription))
	}
	defer c.Forget(names.State)
	err = errors.Join(c.DeleteGroup(ctx, names.Group), c.DeleteTopic(ctx, names.Retry))
	for _, cursor := range store.ListCursors() {
		err = errors.Join(err, c.DeleteGroup(ctx, cursor.Group))
	}
	if entry := store.GetEntry(state.LogName); entry != nil && !entry.External {
		err = errors.Join(err, c.DeleteTopic(ctx, entry.Topic))
	}
	if err != nil {
		return err
	}
	// The state topic is deleted last, so that a failed removal can be repeated.
	return c.DeleteTopic(ctx, names.State)
}

// removeCursor leaves the cursor's waiting records, which are skipped or dropped when they are read.
func removeCursor(ctx context.Context, c *client.Client, store *state.Store, name string) error {
	if err := store.Sync(ctx, state.CheckpointPartition, state.ParkedPartition); err != nil {
		return err
	}
	if entry := store.GetEntry(name); entry != nil {
		if err := errors.Join(c.DeleteGroup(ctx, entry.Group), store.DeleteParked(ctx, entry.ID, store.Parked.List(entry.ID, -1))); err != nil {
			return err
		}
		// The entry follows what only it identifies, so that a failed removal can be repeated.
		if err := store.DeleteEntry(ctx, name); err != nil {
			return err
		}
	}
	return store.DeleteObsolete(ctx, nil)
}

// Close implements backend.Backend. Each client was closed with its last log.
func (b *Backend) Close(context.Context) error { return nil }
