package kafka

import (
	"context"
	"fmt"
	"slices"

	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// cursor implements backend.Cursor.
type cursor struct {
	log        *log
	id         string
	stateStore *stateStore
}

// OpenCursor implements backend.Log.
func (l *log) OpenCursor(ctx context.Context, s *model.Subscription, o backend.CursorOptions) (backend.Cursor, error) {
	settings, found := s.Settings.(SubscriptionSettings)
	if !found {
		return nil, fmt.Errorf("%s has no Kafka settings", s.Ref)
	}
	name, id := state.GetCursorName(s.Ref), ""
	err := l.store.Update(ctx, name, func(entry *state.Entry) (isModified bool, err error) {
		isModified = entry.ID == "" || entry.Group != settings.Group
		entry.Group = settings.Group
		if entry.ID == "" {
			entry.Ref, entry.ID, entry.Control = s.Ref, state.NewID(), o.ControlState
			err = l.setStart(ctx, entry, o.Start)
		}
		id = entry.ID
		return isModified, err
	})
	if err != nil {
		return nil, err
	}
	l.consumer.Committer.AddCursor(id)
	l.consumer.Start()
	return &cursor{l, id, newStateStore(l.store, name, id)}, nil
}

// setStart starts a new cursor at its group's offsets, or at start if the group has none.
func (l *log) setStart(ctx context.Context, entry *state.Entry, start backend.Offsets) error {
	partitions := l.topics.ListLogPartitions()
	committed, err := l.client.GetCommittedOffsets(ctx, entry.Group, l.topics.Log, len(partitions))
	if err != nil {
		return err
	}
	ends, err := l.client.GetEnds(ctx, append(partitions, l.topics.GetPartition(topics.GetReadyID(entry.ID)))...)
	if err != nil {
		return err
	}
	entry.Start, entry.ReadyStart = start, ends[len(partitions)]
	if slices.Max(committed) < 0 {
		return nil
	}
	entry.Start, _, err = l.client.GetBounds(ctx, partitions...)
	for i := 0; i < len(partitions) && err == nil; i++ {
		// An offset past the end is from a deleted topic of the same name, and -1 is none.
		if committed[i] >= 0 && committed[i] <= ends[i] {
			entry.Start[i] = committed[i]
		}
	}
	return err
}

// getEntry returns the cursor's registry entry, as last read.
func (c *cursor) getEntry() (*state.Entry, error) {
	if entry := c.log.store.GetCursor(c.id); entry != nil {
		return entry, nil
	}
	return nil, errRemoved
}

// Configure implements backend.Cursor.
func (c *cursor) Configure(ctx context.Context, config backend.CursorConfig) error {
	c.log.consumer.Table.Filters.Set(c.id, config.Filters.GetUnion())
	entry, err := c.getEntry()
	settings, found := config.Subscription.Settings.(SubscriptionSettings)
	if err != nil || !config.Edited || !found || settings.Group == entry.Group {
		return err
	}
	return c.stateStore.update(ctx, func(entry *state.Entry) (bool, error) {
		entry.Group = settings.Group
		return true, nil
	})
}

// RetryQueue implements backend.Cursor.
func (c *cursor) RetryQueue(queue backend.Queue) backend.RetryQueue { return retryQueue{c, queue} }

// ParkedStore implements backend.Cursor.
func (c *cursor) ParkedStore() backend.ParkedStore { return parkedStore{c.log, c.id} }

// StateStore implements backend.Cursor.
func (c *cursor) StateStore() backend.StateStore { return c.stateStore }

// Close implements backend.Cursor. The readers have stored their progress.
func (c *cursor) Close(context.Context) error {
	c.log.consumer.Table.Filters.Delete(c.id)
	return nil
}
