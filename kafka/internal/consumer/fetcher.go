package consumer

import (
	"context"
	"math/rand/v2"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/progress"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/shared/wake"
)

// tierPollInterval lets the writes to the tiers share a fetch, which only counts them and
// starts the mover. It is far below the shortest tier's delay.
const tierPollInterval = 50 * time.Millisecond

// fetcher runs the fetches that the partitions request. The heads of the log, of the ready
// partitions and of the tiers, and the catch-up fetches have a goroutine each, so none delays another.
type fetcher struct {
	*environment
	mover *mover
}

func (f *fetcher) followLog(ctx context.Context) {
	f.followHeads(ctx, f.Table.LogHeadsChanged, (*progress.Partition).IsLog, 0)
}

func (f *fetcher) followReady(ctx context.Context) {
	f.followHeads(ctx, f.Table.ReadyHeadsChanged, (*progress.Partition).IsReady, 0)
}

func (f *fetcher) followTiers(ctx context.Context) {
	f.followHeads(ctx, f.Table.TierHeadsChanged, (*progress.Partition).IsTier, tierPollInterval)
}

// followHeads fetches the heads of the selected partitions. After a response that has
// records and reaches the end of every partition, it waits for pollInterval.
func (f *fetcher) followHeads(ctx context.Context, changed <-chan struct{}, isSelected func(*progress.Partition) bool, pollInterval time.Duration) {
	var decoder record.Decoder
	var hasRecords, hasBacklog bool
	f.Client.Follow(ctx, changed, func() (requests []client.FetchRequest) {
		if pollInterval > 0 && hasRecords && !hasBacklog {
			wake.Sleep(ctx, pollInterval)
		}
		hasRecords, hasBacklog = false, false
		for _, p := range f.Table.List() {
			if !isSelected(p) {
				continue
			}
			if request, isNeeded := p.GetHeadRequest(); isNeeded {
				requests = append(requests, request)
			}
		}
		return requests
	}, func(result *client.FetchResult) {
		hasRecords, hasBacklog = hasRecords || len(result.Records) > 0, hasBacklog || !result.IsAtEnd
		if result.Next != result.From || result.Err != nil {
			f.dispatch(result, true, &decoder)
		}
	})
}

func (f *fetcher) dispatch(result *client.FetchResult, isHead bool, decoder *record.Decoder) {
	f.OnError(result.Err)
	if p := f.Table.Get(f.Topics.GetID(result.Partition)); p != nil {
		p.Dispatch(result, isHead, decoder)
		f.mover.start(p)
	}
}

func (f *fetcher) runCatchUp(ctx context.Context) {
	var decoder record.Decoder
	for ctx.Err() == nil {
		var requests []client.FetchRequest
		var timer <-chan time.Time
		// A reader is served in one log partition per round, so a random order is fair.
		partitions, scheduled := f.Table.List(), map[*progress.Reader]bool{}
		rand.Shuffle(len(partitions), func(i, j int) { partitions[i], partitions[j] = partitions[j], partitions[i] })
		for _, p := range partitions {
			if request, delay := p.PlanCatchUp(scheduled); request != nil {
				requests = append(requests, *request)
			} else if delay > 0 {
				timer = time.After(delay)
			}
		}
		if len(requests) > 0 {
			for _, result := range f.Client.Fetch(ctx, requests...) {
				f.dispatch(&result, false, &decoder)
			}
			continue
		}
		select {
		case <-f.Table.CatchUpNeeded:
		case <-timer:
		case <-ctx.Done():
		}
	}
}
