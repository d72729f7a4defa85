package natsjetstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
)

// storeOperation is the write to the state stream for one delivery, and what follows it.
type storeOperation struct {
	message *nats.Msg
	// onStored settles the delivery. It runs after the write, so a crash between the two repeats the event.
	onStored func(sequence uint64)
	// isOptional lets onStored run, with sequence zero, if the server refuses the write.
	// Native retries thus continue when the server is full.
	isOptional bool
}

// storedMarker is the Handle of a delivery that came from no reader, and that a failed call has stored.
type storedMarker struct{}

// storeDeliveries prepares and executes an operation for each delivery that is not settled yet.
func (c *cursor) storeDeliveries(ctx context.Context, deliveries []*backend.Delivery, prepare func(*backend.Delivery) storeOperation) error {
	if err := c.moveLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.moveLock.Release(1)
	var unsettled []*backend.Delivery
	var operations []storeOperation
	var writes []*client.Write
	for _, d := range deliveries {
		if m, ok := d.Handle.(*inFlightMessage); d.Handle == nil || ok && !m.puller.acks.isSettled(m) {
			op := prepare(d)
			unsettled, operations, writes = append(unsettled, d), append(operations, op), append(writes, &client.Write{Msg: op.message})
		}
	}
	_ = c.state.writer.Store(ctx, writes) // each write has its own result
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var err error
	for i, op := range operations {
		if _, isRefused := errors.AsType[*jetstream.APIError](writes[i].Err); writes[i].Err == nil || isRefused && op.isOptional {
			op.onStored(writes[i].Sequence)
		} else {
			err = writes[i].Err
		}
	}
	if err == nil {
		return nil
	}
	for i, d := range unsettled {
		if d.Handle == nil && writes[i].Err == nil {
			d.Handle = storedMarker{}
		}
	}
	return fmt.Errorf("JetStream did not store a retry or a parked event: %w", c.log.explainError(err))
}

// prepareCopy stores d's event and retryState on a subject of the cursor, and then acknowledges d.
func (c *cursor) prepareCopy(suffix string, d *backend.Delivery) storeOperation {
	state := getRetryState(d)
	message := encodeEvent(c.getSubject(suffix), d.Event)
	message.Header.Set(retryStateHeader, string(encodeValue(state)))
	// Append refuses an event that leaves no room for the header, but another producer can store one.
	if !fitsPayload(message, int(c.client.Conn.MaxPayload()), 1<<10) {
		cause := fmt.Errorf("the event at sequence %d is too large to copy within the server's max_payload", d.Offset)
		notice := backend.Delivery{Offset: d.Offset, Handle: d.Handle}
		notice.Event, notice.Progress = backend.WrapMalformed(d.Event.Headers(), nil, cause)
		return c.prepareCopy(parkedSuffix, &notice)
	}
	m, ok := d.Handle.(*inFlightMessage)
	if !ok {
		return storeOperation{message: message, onStored: func(uint64) {}}
	}
	// The server ignores a second copy of a message that is redelivered because its ack was lost.
	message.Header.Set(jetstream.MsgIDHeader, fmt.Sprintf("%s%x.%d-%d", c.id, m.storedAt, m.puller.acks.consumer.Load().Generation, m.sequence))
	return storeOperation{message: message, onStored: func(uint64) { m.puller.reader.source.acknowledge(m) }}
}
