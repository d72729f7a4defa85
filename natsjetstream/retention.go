package natsjetstream

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/wake"
)

// canEvict reports whether the user's limits can remove pending events.
func canEvict(c *jetstream.StreamConfig) bool {
	return c.MaxAge > 0 || c.MaxMsgsPerSubject > 0 || c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0)
}

func getRetention(info *jetstream.StreamInfo) (r backend.Retention) {
	c, state := info.Config, info.State
	if c.MaxAge > 0 {
		r.MaxAge, r.MaxAgeSetting = c.MaxAge, fmt.Sprintf("the stream's maxAge of %v", c.MaxAge)
	}
	if c.Discard == jetstream.DiscardNew {
		return r
	}
	if c.MaxMsgs > 0 {
		r.Capacity, r.CapacitySetting = []int64{c.MaxMsgs}, fmt.Sprintf("the stream's maxMsgs of %d", c.MaxMsgs)
	}
	if c.MaxBytes > 0 && state.Msgs > 0 {
		if capacity := c.MaxBytes / int64(state.Bytes/state.Msgs); r.Capacity == nil || capacity < r.Capacity[0] {
			r.Capacity, r.CapacitySetting = []int64{capacity}, fmt.Sprintf("the stream's maxBytes of %d", c.MaxBytes)
		}
	}
	return r
}

// runTrimming replaces the stream's MaxAge, which would remove pending events too.
func (l *topicLog) runTrimming(ctx context.Context) {
	c := l.getStreamConfig()
	natssName, _ := getNatssNames(l.ref)
	if c.MaxAge > 0 || c.Metadata[metaAdopted] != "" && c.Name != natssName {
		return // the user manages the stream's history
	}
	// The server rebuilds its de-duplication window from the stream.
	history := max(l.options.History, l.dedupWindow)
	for delay := min(history/10, 5*time.Second); wake.Sleep(ctx, delay); delay = min(history/10, 10*time.Minute) {
		if err := l.trimHistory(ctx, time.Now().Add(-history)); err != nil && ctx.Err() == nil && l.Check() == nil {
			l.logger.Warn("cannot trim history", "error", err)
		}
	}
}

// trimHistory removes the events from before cutoff that no consumer, of any program, still needs.
func (l *topicLog) trimHistory(ctx context.Context, cutoff time.Time) error {
	// The engine stores there the starts of the subscriptions that have no consumer yet.
	starts, _, err := l.store.Get(ctx, "start")
	if err != nil || bytes.Contains(starts, []byte(`"edits"`)) {
		return err
	}
	offsets, err := l.Locate(ctx, cutoff)
	if err != nil {
		return err
	}
	info, err := l.getStreamInfo(ctx)
	firstKept := uint64(offsets[0])
	if err != nil || firstKept <= max(info.State.FirstSeq, 1) {
		return err
	}
	consumers, listedCount := l.stream.Load().ListConsumers(ctx), 0
	for c := range consumers.Info() {
		listedCount++
		if c.NumAckPending > 0 || c.NumPending > 0 {
			firstKept = min(firstKept, max(c.AckFloor.Stream+1, c.Config.OptStartSeq))
		}
	}
	// A cluster omits the consumers that do not respond in time.
	if consumers.Err() != nil || listedCount != info.State.Consumers || firstKept <= 1 {
		return consumers.Err()
	}
	return l.stream.Load().Purge(ctx, jetstream.WithPurgeSequence(firstKept))
}
