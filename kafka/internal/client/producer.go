package client

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/shared/wake"
)

const maxRequestBytes = 8 << 20

// Producer combines concurrent writes into one request for each broker. It is
// idempotent, with one batch in flight for each partition, so a resend neither
// duplicates nor reorders records.
type Producer struct {
	connections *Connections
	metadata    *Metadata
	ctx         context.Context
	cancel      context.CancelFunc
	goroutines  sync.WaitGroup

	mu     sync.Mutex
	queues map[Partition]*partitionQueue
	// sendable has a key for each broker address whose runSender is running.
	sendable map[string][]*partitionQueue
}

func newProducer(connections *Connections, metadata *Metadata) *Producer {
	p := &Producer{connections: connections, metadata: metadata, queues: map[Partition]*partitionQueue{}, sendable: map[string][]*partitionQueue{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *Producer) close() {
	p.cancel()
	p.goroutines.Wait()
}

func (p *Producer) forget(topics []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.queues, func(_ Partition, q *partitionQueue) bool { return !q.isBusy && slices.Contains(topics, q.Topic) })
}

// Produce returns nil once every in-sync replica has every record. It resends after
// transient errors until ctx ends or a non-zero deadline passes. After an error, any
// of the records may have been stored.
func (p *Producer) Produce(ctx context.Context, deadline time.Time, writes *Writes) error {
	call := &produceCall{deadline: deadline, maxBytes: writes.MaxBytes, result: make(chan error, 1)}
	chunks := writes.splitIntoChunks(call)
	if len(chunks) == 0 {
		return nil
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	call.pendingChunks = len(chunks)
	p.mu.Lock()
	for _, c := range chunks {
		q := p.queues[c.write.Partition]
		if q == nil {
			q = &partitionQueue{Partition: c.write.Partition}
			p.queues[q.Partition] = q
		}
		q.queued = append(q.queued, c)
		if !q.isBusy {
			p.schedule(q, 0)
		}
	}
	p.mu.Unlock()
	select {
	case err := <-call.result:
		return err
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		call.finish(context.Cause(ctx))
		return <-call.result
	}
}

// schedule passes a non-empty queue to its leader's sender, or first to prepareQueue.
func (p *Producer) schedule(q *partitionQueue, prepareDelay time.Duration) {
	q.isBusy = q.batch != nil || len(q.queued) > 0
	switch address := q.leader; {
	case !q.isBusy:
	case address == "" || q.identity == nil:
		p.goroutines.Go(func() { p.prepareQueue(q, prepareDelay) })
	default:
		queues, isRunning := p.sendable[address]
		p.sendable[address] = append(queues, q)
		if !isRunning {
			p.goroutines.Go(func() { p.runSender(address) })
		}
	}
}

// prepareQueue finds q's leader, and obtains a producer ID if q has none.
func (p *Producer) prepareQueue(q *partitionQueue, delay time.Duration) {
	wake.Sleep(p.ctx, delay)
	leader, err := p.metadata.findLeader(p.ctx, q.Partition)
	if err == nil && q.identity == nil {
		var identity *sarama.InitProducerIDResponse
		identity, err = Send(p.ctx, p.connections, leader, 0, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: 1})
		if err == nil {
			err = ToError(identity.Err)
		}
		if err == nil {
			q.identity, q.sequence = identity, 0
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.handleError(q, err)
		return
	}
	q.leader = leader
	p.schedule(q, 0)
}

func (p *Producer) runSender(address string) {
	for queues := p.takeSendable(address); queues != nil; queues = p.takeSendable(address) {
		request := &sarama.ProduceRequest{Version: 8, RequiredAcks: sarama.WaitForAll, Timeout: int32(requestTimeout.Milliseconds() * 8 / 10)}
		for _, q := range queues {
			request.AddBatch(q.Topic, q.Index, q.encodeBatch())
		}
		response, err := Send(p.ctx, p.connections, address, 0, (*sarama.Broker).Produce, request)
		p.mu.Lock()
		for _, q := range queues {
			if err != nil {
				p.handleError(q, err)
			} else {
				p.handleResponse(q, response.GetBlock(q.Topic, q.Index))
			}
		}
		p.mu.Unlock()
	}
}

// takeSendable returns the queues for one request, or nil, which ends runSender.
func (p *Producer) takeSendable(address string) (queues []*partitionQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rest := p.sendable[address]
	for size := 0; len(rest) > 0 && size < maxRequestBytes; rest = rest[1:] {
		q := rest[0]
		q.fillBatch()
		q.isBusy = len(q.batched) > 0
		if q.isBusy {
			queues, size = append(queues, q), size+q.batchBytes
		}
	}
	p.sendable[address] = rest
	if queues == nil {
		delete(p.sendable, address)
	}
	return queues
}

func (p *Producer) handleResponse(q *partitionQueue, block *sarama.ProduceResponseBlock) {
	switch {
	case block == nil:
		p.handleError(q, sarama.ErrIncompleteResponse)
	case block.Err == sarama.ErrNoError || block.Err == sarama.ErrDuplicateSequenceNumber:
		next := block.Offset
		for _, c := range q.batched {
			next += int64(len(c.records))
			c.call.pendingChunks--
			if !c.call.isFinished { // otherwise the caller may be reading c.write
				c.write.Next = next
			}
			if c.call.pendingChunks == 0 {
				c.call.finish(nil)
			}
		}
		q.sequence = (q.sequence + int32(len(q.batch.Records))) & math.MaxInt32
		q.dropBatch()
		p.schedule(q, 0)
	case block.Err == sarama.ErrOutOfOrderSequenceNumber || block.Err == sarama.ErrUnknownProducerID || block.Err == sarama.ErrInvalidProducerEpoch:
		q.identity = nil // the broker has expired this producer ID, and did not store the batch
		p.schedule(q, 0)
	default:
		p.handleError(q, block.Err)
	}
}

// handleError fails the calls that cannot or will not wait, and retries for the others.
func (p *Producer) handleError(q *partitionQueue, err error) {
	err = p.metadata.invalidateLeader(q.Partition, err)
	isPermanent := !IsTransient(err)
	failIfDue := func(c chunk, isRejected bool) (isFinished bool) {
		if isRejected || errors.Is(err, context.Canceled) || !c.call.deadline.IsZero() && time.Now().After(c.call.deadline) {
			c.call.finish(err)
		}
		return c.call.isFinished
	}
	// The rejection of a batch does not apply to the chunks that are queued behind it.
	q.queued = slices.DeleteFunc(q.queued, func(c chunk) bool { return failIfDue(c, isPermanent && q.batch == nil) })
	isAbandoned := q.batch != nil
	for _, c := range q.batched {
		isAbandoned = failIfDue(c, isPermanent) && isAbandoned
	}
	if isAbandoned {
		// The broker may still store the batch, so its sequence numbers cannot be reused.
		q.dropBatch()
		q.identity = nil
	}
	q.leader = ""
	p.schedule(q, RetryDelay)
}
