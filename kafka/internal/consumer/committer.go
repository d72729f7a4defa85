package consumer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/kafka/internal/topics"
	"backstop.dev/shared/wake"
)

const (
	// recommitInterval renews unchanged offsets, which Kafka would expire.
	recommitInterval = time.Hour
	// commitTimeout bounds one round over all groups, because a handover waits for it.
	commitTimeout = 5 * time.Second
)

// Committer publishes each cursor's first pending offsets in its consumer group, for
// Kafka's tools and for Knative's data plane. Backstop does not depend on them.
type Committer struct {
	*environment
	cursorIDs sync.Map // those that this process has opened

	// mu serializes commits, so that an older one cannot overtake a newer one.
	mu sync.Mutex
	// committed is keyed by group name and partition ID.
	committed map[state.Key]int64
	resetTime time.Time
}

// AddCursor starts to publish a cursor's offsets.
func (c *Committer) AddCursor(cursorID string) { c.cursorIDs.Store(cursorID, nil) }

func (c *Committer) run(ctx context.Context) {
	for groupCount := 0; wake.Sleep(ctx, max(time.Second, time.Duration(groupCount)*20*time.Millisecond)); {
		groupCount = c.commit(ctx, c.Table.List())
	}
}

// commit returns the number of groups whose offsets had changed.
func (c *Committer) commit(ctx context.Context, partitions []*progress.Partition) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	// Until a partition is loaded, the Store may not have read its latest checkpoints.
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p *progress.Partition) bool { return !p.IsLog() || !p.IsLoaded() })
	if time.Since(c.resetTime) > recommitInterval {
		clear(c.committed)
		c.resetTime = time.Now()
	}
	changed := map[string]map[int32]sarama.OffsetAndMetadata{}
	for _, cursor := range c.Store.ListCursors() {
		_, isOpened := c.cursorIDs.Load(cursor.ID)
		for _, p := range partitions {
			if !isOpened {
				continue
			}
			offset := c.Store.Checkpoints.Get(cursor, state.Key{QueueID: cursor.ID, PartitionID: p.ID}).Pending[0].From
			key := state.Key{QueueID: cursor.Group, PartitionID: p.ID}
			if committed, found := c.committed[key]; found && committed == offset {
				continue
			}
			if changed[cursor.Group] == nil {
				changed[cursor.Group] = map[int32]sarama.OffsetAndMetadata{}
			}
			changed[cursor.Group][p.Index], c.committed[key] = sarama.OffsetAndMetadata{Offset: offset, LeaderEpoch: -1}, offset
		}
	}
	var commits errgroup.Group
	commits.SetLimit(4)
	var failureMutex sync.Mutex // guards c.committed among the commits
	for group, offsets := range changed {
		commits.Go(func() error {
			err := ctx.Err()
			if err == nil {
				err = c.Client.CommitOffsets(ctx, group, c.Topics.Log, offsets)
			}
			if err != nil {
				failureMutex.Lock()
				defer failureMutex.Unlock()
				for index := range offsets {
					delete(c.committed, state.Key{QueueID: group, PartitionID: topics.FirstLogID + index})
				}
			}
			return err
		})
	}
	c.OnWarning("consumer group offsets lag behind; is another consumer in the group?", commits.Wait())
	return len(changed)
}
