package natsjetstream

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
)

// parkedStore implements backend.ParkedStore. An event's ID is its sequence in the state stream.
type parkedStore struct {
	cursor  *cursor
	subject string
}

func parseParkedID(id string) (uint64, error) {
	sequence, err := strconv.ParseUint(id, 10, 63)
	if err != nil || sequence == 0 {
		return 0, fmt.Errorf("parked event %.40q: %w", id, backend.ErrNotFound)
	}
	return sequence, nil
}

func decodeParked(b *event.Builder, m jetstream.RawStreamMsg) (*backend.Parked, error) {
	d, err := decodeCopy(b, m.Header, m.Data)
	if err != nil {
		return nil, fmt.Errorf("parked event %d: %w", m.Sequence, err)
	}
	return &backend.Parked{ID: strconv.FormatUint(m.Sequence, 10), Event: d.Event, Progress: d.Progress}, nil
}

// Put implements backend.ParkedStore.
func (s parkedStore) Put(ctx context.Context, deliveries []*backend.Delivery) error {
	return s.cursor.storeDeliveries(ctx, deliveries, func(d *backend.Delivery) storeOperation {
		return s.cursor.prepareCopy(parkedSuffix, d)
	})
}

// Get implements backend.ParkedStore.
func (s parkedStore) Get(ctx context.Context, id string) (*backend.Parked, error) {
	sequence, err := parseParkedID(id)
	if err != nil {
		return nil, err
	}
	m, err := s.cursor.state.handle.Load().getNextMessage(ctx, s.subject, sequence)
	if err != nil {
		return nil, s.cursor.log.explainError(err)
	}
	if m == nil || m.Sequence != sequence {
		return nil, fmt.Errorf("parked event %s: %w", id, backend.ErrNotFound)
	}
	return decodeParked(new(event.Builder), *m)
}

// Scan implements backend.ParkedStore.
func (s parkedStore) Scan(ctx context.Context, afterID string, yield func(*backend.Parked) bool) error {
	after, err := parseParkedID(afterID)
	if err != nil && afterID != "" {
		return err
	}
	var builder event.Builder
	for m, err := range s.cursor.state.scanRecords(ctx, s.subject, after) {
		if err != nil {
			return s.cursor.log.explainError(err)
		}
		parked, err := decodeParked(&builder, m)
		if err != nil || !yield(parked) {
			return err
		}
	}
	return nil
}

// Delete implements backend.ParkedStore.
func (s parkedStore) Delete(ctx context.Context, ids []string) error {
	sequences := make(map[uint64]bool, len(ids))
	for _, id := range ids {
		sequence, err := parseParkedID(id)
		if err != nil {
			return err
		}
		sequences[sequence] = true
	}
	return s.cursor.log.explainError(s.cursor.state.deleteRecords(ctx, s.subject, sequences))
}
