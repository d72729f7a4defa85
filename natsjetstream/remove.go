package natsjetstream

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/model"
)

func listTopics(ctx context.Context, c *client.Client) (topics []model.Ref, err error) {
	streams := c.JS.ListStreams(ctx)
	for info := range streams.Info() {
		if topic, ok := getStreamOwner(info.Config); ok && strings.HasPrefix(info.Config.Name, config.StateStreamPrefix) {
			topics = append(topics, topic)
		}
	}
	return topics, streams.Err()
}

func listSubscriptions(ctx context.Context, state *stateStream) (subscriptions []model.Ref, err error) {
	for m, err := range state.scanRecords(ctx, state.getValueSubject("*", positionKey), 0) {
		var p position
		if err := cmp.Or(err, decodeVersioned(m.Data, &p, positionFormat)); err != nil {
			return nil, err
		}
		subscriptions = append(subscriptions, p.Subscription)
	}
	return subscriptions, nil
}

// removeStored deletes a cursor or, if subscription is nil, a whole topic. It deletes
// last what List reads, so that an interrupted call can be repeated.
func removeStored(ctx context.Context, c *client.Client, topic model.Ref, subscription *model.Ref) error {
	state := newStateStream(c, topic)
	stream, err := c.JS.Stream(ctx, state.name)
	if err != nil {
		return ignoreError(err, jetstream.ErrStreamNotFound)
	}
	if err := checkStream(stream.CachedInfo().Config, topic); err != nil {
		return err
	}
	events, err := c.JS.Stream(ctx, stream.CachedInfo().Config.Metadata[metaEvents])
	if err == nil {
		err = removeFromEventStream(ctx, c, events, subscription)
	}
	if err := ignoreError(err, jetstream.ErrStreamNotFound); err != nil {
		return err
	}
	if subscription == nil {
		return c.JS.DeleteStream(ctx, state.name)
	}
	for _, layout := range queueLayouts {
		if err := deleteConsumer(ctx, stream, getStoredName(*subscription)+layout.consumerSuffix); err != nil {
			return err
		}
	}
	id := getResourceID(*subscription)
	if err := stream.Purge(ctx, jetstream.WithPurgeSubject(state.prefix+id+".>")); err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(state.getValueSubject(id, ">")))
}

// removeFromEventStream deletes one cursor's consumers. For a whole topic it deletes
// the stream or, if that was adopted, all of Backstop's consumers.
func removeFromEventStream(ctx context.Context, c *client.Client, stream jetstream.Stream, subscription *model.Ref) error {
	if subscription == nil && stream.CachedInfo().Config.Metadata[metaAdopted] == "" {
		return c.JS.DeleteStream(ctx, stream.CachedInfo().Config.Name)
	}
	var names []string
	consumers := stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		if id := info.Config.Metadata[metaCursor]; id != "" && (subscription == nil || id == getResourceID(*subscription)) {
			names = append(names, info.Name)
		}
	}
	err := consumers.Err()
	for _, name := range names {
		err = errors.Join(err, deleteConsumer(ctx, stream, name))
	}
	return err
}

func deleteConsumer(ctx context.Context, stream jetstream.Stream, name string) error {
	return ignoreError(stream.DeleteConsumer(ctx, name), jetstream.ErrConsumerNotFound)
}
