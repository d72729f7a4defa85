package kafka

import (
	"cmp"
	"context"
	"fmt"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/consumer"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// parkedStore implements backend.ParkedStore in the state topic's parked partition.
type parkedStore struct {
	log      *log
	cursorID string
}

// Put implements backend.ParkedStore.
func (s parkedStore) Put(ctx context.Context, deliveries []*backend.Delivery) error {
	copies := make([]consumer.Copy, len(deliveries))
	for i, d := range deliveries {
		r := record.EncodeCopy(s.cursorID, d)
		r.Key = state.NewParkedKey(s.cursorID)
		if r.Value == nil { // a nil value would be a tombstone
			r.Value = []byte{}
		}
		copies[i] = consumer.Copy{Origin: progress.GetHandle(d), Partition: s.log.store.GetPartition(state.ParkedPartition), Record: r}
	}
	return s.log.consumer.Writer.Write(ctx, copies)
}

func newNotFoundError(id string) error {
	return fmt.Errorf("parked event %.40q: %w", id, backend.ErrNotFound)
}

// Get implements backend.ParkedStore.
func (s parkedStore) Get(ctx context.Context, id string) (found *backend.Parked, err error) {
	err = s.log.store.Sync(ctx, state.ParkedPartition)
	if parsed, isValid := state.ParseParkedID(id); err == nil && isValid && s.log.store.Parked.Contains(s.cursorID, parsed) {
		err = s.readEvents(ctx, []state.ParkedID{parsed}, func(p *backend.Parked) bool {
			found = p
			return false
		})
	}
	if found == nil && err == nil {
		return nil, newNotFoundError(id)
	}
	return found, err
}

// Scan implements backend.ParkedStore.
func (s parkedStore) Scan(ctx context.Context, afterID string, yield func(*backend.Parked) bool) error {
	after, isValid := state.ParseParkedID(afterID)
	if afterID == "" {
		after.Offset = -1
	} else if !isValid {
		return newNotFoundError(afterID)
	}
	if err := s.log.store.Sync(ctx, state.ParkedPartition); err != nil {
		return err
	}
	return s.readEvents(ctx, s.log.store.Parked.List(s.cursorID, after.Offset), yield)
}

// readEvents yields those of the ascending ids that are still parked.
func (s parkedStore) readEvents(ctx context.Context, ids []state.ParkedID, yield func(*backend.Parked) bool) error {
	var decoder record.Decoder
	for len(ids) > 0 {
		maxBytes := int32(min(client.FetchBytes, len(ids)*(16<<10)))
		result, err := s.log.client.FetchOne(ctx, client.FetchRequest{Partition: s.log.store.GetPartition(state.ParkedPartition), From: ids[0].Offset, MaxBytes: maxBytes})
		if err != nil {
			return err
		}
		if result.Next <= result.From && (result.IsOutOfRange || !wake.Sleep(ctx, client.RetryDelay)) {
			return cmp.Or(ctx.Err(), fmt.Errorf("topic %s has lost records", result.Topic))
		}
		for records := result.Records; len(ids) > 0 && ids[0].Offset < result.Next; ids = ids[1:] {
			for len(records) > 0 && records[0].Offset < ids[0].Offset {
				records = records[1:]
			}
			if len(records) == 0 || records[0].Offset != ids[0].Offset || !s.log.store.Parked.Contains(s.cursorID, ids[0]) {
				continue
			}
			envelope, _ := record.ParseEnvelope(&records[0]) // the Store has checked the format
			d, err := decoder.DecodeCopy(&records[0], envelope)
			if err != nil || !yield(&backend.Parked{ID: ids[0].String(), Event: d.Event, Progress: d.Progress}) {
				return err
			}
		}
	}
	return nil
}

// Delete implements backend.ParkedStore.
func (s parkedStore) Delete(ctx context.Context, ids []string) error {
	var parsedIDs []state.ParkedID
	for _, id := range ids {
		if parsed, isValid := state.ParseParkedID(id); isValid {
			parsedIDs = append(parsedIDs, parsed)
		}
	}
	return s.log.store.DeleteParked(ctx, s.cursorID, parsedIDs)
}
