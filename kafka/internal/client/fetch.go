package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/shared/wake"
)

const (
	// FetchBytes is the default size of a fetch from one partition.
	FetchBytes       = 1 << 20
	maxResponseBytes = 4 << 20
)

// FetchRequest requests a partition's records from an offset.
type FetchRequest struct {
	Partition
	From int64
	// MaxBytes defaults to FetchBytes.
	MaxBytes int32
}

// FetchResult holds every committed record in [From, Next).
type FetchResult struct {
	FetchRequest
	Records []Record
	Next    int64
	// IsAtEnd is true if Next was the end of the partition.
	IsAtEnd bool
	// IsOutOfRange is true if Next is the partition's start. If Next > From, the
	// records between were deleted. Otherwise it was truncated or created again.
	IsOutOfRange bool
	Err          error
}

// Fetch returns the records that are available now, from all leaders in parallel.
func (c *Client) Fetch(ctx context.Context, requests ...FetchRequest) []FetchResult {
	byLeader, results := c.groupByLeader(ctx, requests)
	var mu sync.Mutex
	var fetches sync.WaitGroup
	for address, requests := range byLeader {
		fetches.Go(func() {
			fetched := c.fetchFrom(ctx, address, requests, 0)
			mu.Lock()
			defer mu.Unlock()
			results = append(results, fetched...)
		})
	}
	fetches.Wait()
	return results
}

// FetchOne is Fetch for one partition. It retries after transient errors.
func (c *Client) FetchOne(ctx context.Context, request FetchRequest) (FetchResult, error) {
	return retryTransient(ctx, func() (FetchResult, error) {
		result := c.Fetch(ctx, request)[0]
		return result, result.Err
	})
}

// Scan yields the records in [from, to) until yield returns false.
func (c *Client) Scan(ctx context.Context, p Partition, from, to int64, yield func(*Record) bool) error {
	for from < to {
		result, err := c.FetchOne(ctx, FetchRequest{Partition: p, From: from})
		if err != nil {
			return err
		}
		for i := range result.Records {
			if result.Records[i].Offset >= to || !yield(&result.Records[i]) {
				return nil
			}
		}
		if result.Next < from || result.Next == from && !wake.Sleep(ctx, RetryDelay) {
			return cmp.Or(ctx.Err(), c.invalidateLeader(p, sarama.ErrOffsetOutOfRange))
		}
		from = result.Next
	}
	return nil
}

func (c *Client) groupByLeader(ctx context.Context, requests []FetchRequest) (byLeader map[string][]FetchRequest, failures []FetchResult) {
	byLeader = map[string][]FetchRequest{}
	var networkError error // once set, later lookups would only repeat the timeout
	for _, request := range requests {
		address, err := "", networkError
		if err == nil {
			address, err = c.findLeader(ctx, request.Partition)
		}
		if err == nil {
			byLeader[address] = append(byLeader[address], request)
			continue
		}
		if _, isCode := errors.AsType[sarama.KError](err); !isCode {
			networkError = err
		}
		failures = append(failures, FetchResult{FetchRequest: request, Next: request.From, Err: err})
	}
	return byLeader, failures
}

func (c *Client) fetchFrom(ctx context.Context, address string, requests []FetchRequest, maxWait time.Duration) []FetchResult {
	request := &sarama.FetchRequest{
		Version: 11, MaxWaitTime: int32(maxWait.Milliseconds()), MinBytes: 1, MaxBytes: maxResponseBytes,
		Isolation: sarama.ReadCommitted, SessionEpoch: -1,
	}
	for _, r := range requests {
		request.AddBlock(r.Topic, r.Index, r.From, cmp.Or(r.MaxBytes, FetchBytes), -1)
	}
	response, err := Send(ctx, c.Connections, address, maxWait, (*sarama.Broker).Fetch, request)
	results := make([]FetchResult, len(requests))
	for i, r := range requests {
		result := &results[i]
		*result = FetchResult{FetchRequest: r, Next: r.From, Err: err}
		if err == nil {
			result.Err = c.readResponse(ctx, address, response, result)
		}
		if result.Err != nil {
			result.Err = c.invalidateLeader(r.Partition, result.Err)
		}
	}
	return results
}

func (c *Client) readResponse(ctx context.Context, address string, response *sarama.FetchResponse, result *FetchResult) error {
	block := response.GetBlock(result.Topic, result.Index)
	switch {
	case block == nil: // the broker throttles this client
		return nil
	case block.Err == sarama.ErrOffsetOutOfRange:
		return c.confirmOutOfRange(ctx, address, result)
	case block.Err != sarama.ErrNoError:
		return block.Err
	}
	result.readBlock(block)
	// A broker returns at least one batch unless another partition used the response's bytes.
	if result.Next == result.From && result.From < block.LastStableOffset && !hasRecords(response) {
		next, err := c.findNextRecord(ctx, result.Partition, result.From)
		if err != nil {
			return err
		}
		result.Next = min(next, block.LastStableOffset)
	}
	result.IsAtEnd = result.Next >= block.LastStableOffset
	return nil
}

func hasRecords(response *sarama.FetchResponse) bool {
	for _, blocks := range response.Blocks {
		for _, block := range blocks {
			if slices.ContainsFunc(block.RecordsSet, func(set *sarama.Records) bool { return set.RecordBatch == nil || len(set.RecordBatch.Records) > 0 }) {
				return true
			}
		}
	}
	return false
}

// confirmOutOfRange checks with fresh metadata, because a former leader reports
// every offset that its successor has stored as out of range.
func (c *Client) confirmOutOfRange(ctx context.Context, address string, result *FetchResult) error {
	c.demoteBroker(address)
	if _, _, err := c.DescribeTopics(ctx, result.Topic); err != nil {
		return err
	}
	starts, ends, err := c.GetBounds(ctx, result.Partition)
	if err != nil {
		return err
	}
	return result.markOutOfRange(starts[0], ends[0])
}

// markOutOfRange fails with a transient error if From is within the leader's log.
func (f *FetchResult) markOutOfRange(start, end int64) error {
	if start <= f.From && f.From <= end {
		return sarama.ErrNotLeaderForPartition
	}
	f.Next, f.IsOutOfRange = start, true
	return nil
}
