package client

import (
	"context"

	"github.com/IBM/sarama"
)

// ListOffsets returns the offset and timestamp of each partition's first record with
// a timestamp of at least unixMilli. Both are -1 if there is none.
func (c *Client) ListOffsets(ctx context.Context, unixMilli int64, partitions ...Partition) (offsets, timestamps []int64, err error) {
	offsets, timestamps = make([]int64, len(partitions)), make([]int64, len(partitions))
	_, err = retryTransient(ctx, func() (any, error) {
		indexesByLeader := map[string][]int{}
		for i, p := range partitions {
			address, err := c.findLeader(ctx, p)
			if err != nil {
				return nil, err
			}
			indexesByLeader[address] = append(indexesByLeader[address], i)
		}
		for address, indexes := range indexesByLeader {
			request := &sarama.OffsetRequest{Version: 5, IsolationLevel: sarama.ReadCommitted}
			for _, i := range indexes {
				request.AddBlock(partitions[i].Topic, partitions[i].Index, unixMilli, 1)
			}
			response, err := sendShort(ctx, c.Connections, address, (*sarama.Broker).GetAvailableOffsets, request)
			for _, i := range indexes {
				if err != nil {
					return nil, c.invalidateLeader(partitions[i], err)
				}
				block := response.GetBlock(partitions[i].Topic, partitions[i].Index)
				if block == nil {
					return nil, c.invalidateLeader(partitions[i], sarama.ErrIncompleteResponse)
				}
				if block.Err != sarama.ErrNoError {
					return nil, c.invalidateLeader(partitions[i], block.Err)
				}
				offsets[i], timestamps[i] = block.Offset, block.Timestamp
			}
		}
		return nil, nil
	})
	return offsets, timestamps, err
}

// GetEnds returns the offset of each partition's next record.
func (c *Client) GetEnds(ctx context.Context, partitions ...Partition) ([]int64, error) {
	ends, _, err := c.ListOffsets(ctx, sarama.OffsetNewest, partitions...)
	return ends, err
}

// GetBounds returns the offsets of each partition's oldest and next records.
func (c *Client) GetBounds(ctx context.Context, partitions ...Partition) (starts, ends []int64, err error) {
	starts, _, err = c.ListOffsets(ctx, sarama.OffsetOldest, partitions...)
	if err == nil {
		ends, err = c.GetEnds(ctx, partitions...)
	}
	return starts, ends, err
}

// Locate is ListOffsets, with the partition's end in place of -1.
func (c *Client) Locate(ctx context.Context, unixMilli int64, partitions ...Partition) ([]int64, error) {
	// The ends come first, so that a record appended between the requests is not skipped.
	ends, err := c.GetEnds(ctx, partitions...)
	if err != nil {
		return nil, err
	}
	offsets, _, err := c.ListOffsets(ctx, max(unixMilli, 0), partitions...)
	for i, offset := range offsets {
		if offset < 0 {
			offsets[i] = ends[i]
		}
	}
	return offsets, err
}
