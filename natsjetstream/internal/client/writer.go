package client

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// An atomic batch shares one sync, but staging it takes several.
	minBatchSize = 12
	// MaxBatchSize is the server's limit.
	MaxBatchSize  = 1000
	maxBatchBytes = 4 << 20
)

// Writer stores messages in one stream. If the server syncs each write, the Writer
// does group commit: it combines concurrent writes into atomic batches.
type Writer struct {
	Client *Client

	mu           sync.Mutex
	nextGroup    *writeGroup
	isCommitting bool
}

// Write is one message for a Writer, and its result.
type Write struct {
	*nats.Msg
	// Sequence is set once the message is stored, and Err if it was not.
	Sequence uint64
	Err      error
}

type writeGroup struct {
	writes []*Write
	done   chan struct{}
}

// Store writes messages in order, and returns the first error. Each Write has its
// result unless ctx has ended, in which case the caller must not read them.
func (w *Writer) Store(ctx context.Context, writes []*Write) error {
	if !w.Client.SyncsEachWrite() {
		w.publishEach(ctx, writes)
	} else {
		select {
		case <-w.joinGroup(writes):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, write := range writes {
		if write.Err != nil {
			return write.Err
		}
	}
	return nil
}

func (w *Writer) joinGroup(writes []*Write) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.nextGroup == nil {
		w.nextGroup = &writeGroup{done: make(chan struct{})}
	}
	w.nextGroup.writes = append(w.nextGroup.writes, writes...)
	if !w.isCommitting {
		w.isCommitting = true
		go w.commitGroups()
	}
	return w.nextGroup.done
}

func (w *Writer) commitGroups() {
	for {
		w.mu.Lock()
		group := w.nextGroup
		w.nextGroup, w.isCommitting = nil, group != nil
		w.mu.Unlock()
		if group == nil {
			return
		}
		for remaining := group.writes; len(remaining) > 0; {
			count, bytes := 0, 0
			for ; count < min(len(remaining), MaxBatchSize) && bytes < maxBatchBytes; count++ {
				bytes += len(remaining[count].Data)
			}
			if count < minBatchSize || !w.publishBatch(remaining[:count]) {
				w.publishEach(context.Background(), remaining[:count])
			}
			remaining = remaining[count:]
		}
		close(group.done)
	}
}

// noRetry keeps nats.go from sending a message again after later ones.
var noRetry = jetstream.WithRetryAttempts(0)

func (w *Writer) publishEach(ctx context.Context, writes []*Write) {
	futures := make([]jetstream.PubAckFuture, 0, len(writes))
	var err error
	for _, write := range writes {
		if err == nil {
			var future jetstream.PubAckFuture
			if future, err = w.Client.JS.PublishMsgAsync(write.Msg, noRetry); err == nil {
				futures = append(futures, future)
			}
		}
		write.Err = err
	}
	for i, future := range futures {
		select {
		case ack := <-future.Ok():
			writes[i].Sequence = ack.Sequence
		case writes[i].Err = <-future.Err():
		case <-ctx.Done():
			writes[i].Err = ctx.Err()
		}
	}
}

// publishBatch returns false if the server refused the batch, as it does when one
// message is a duplicate. Nothing is stored then.
func (w *Writer) publishBatch(writes []*Write) bool {
	batchID := []string{rand.Text()}
	commit := writes[len(writes)-1]
	var err error
	for i, write := range writes {
		write.Header[server.JSBatchId], write.Header[server.JSBatchSeq] = batchID, []string{strconv.Itoa(i + 1)}
		if err == nil && write != commit {
			err = w.Client.Conn.PublishMsg(write.Msg)
		} else if err == nil {
			write.Header[server.JSBatchCommit] = []string{"1"}
			w.publishEach(context.Background(), writes[i:])
			err = commit.Err
		}
		delete(write.Header, server.JSBatchId)
		delete(write.Header, server.JSBatchSeq)
		delete(write.Header, server.JSBatchCommit)
	}
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return false
	}
	for i, write := range writes {
		write.Err = err
		if err == nil {
			write.Sequence = commit.Sequence - uint64(len(writes)-1-i)
		}
	}
	return true
}
