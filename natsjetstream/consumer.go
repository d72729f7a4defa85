package natsjetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/config"
)

const (
	// defaultLease is how long after a replica's crash its messages are redelivered.
	defaultLease = 5 * time.Second
	// orderedLease is long, because an ordered reader holds thousands of messages.
	// Its successor does not wait that long: see expireLeases.
	orderedLease = time.Minute

	// metaCursor, in a consumer's metadata, is the ID of its cursor.
	metaCursor = "backstop.cursor"
	// metaFilterEdit was written before format 3: see getLegacyFilterEdit.
	metaFilterEdit = "backstop.edit"
)

// consumer is an immutable snapshot of a JetStream consumer.
type consumer struct {
	// segment is zero for the consumer of a retry queue.
	segment
	info  *jetstream.ConsumerInfo
	lease time.Duration
}

func (l *topicLog) getLease(ordered bool) time.Duration {
	if ordered {
		return orderedLease
	}
	return cmp.Or(l.settings.Consumer.AckWait.Duration, defaultLease)
}

// getNextSequence returns where the messages begin that c has never delivered.
func (c *consumer) getNextSequence() uint64 { return max(c.info.Delivered.Stream+1, c.From) }

// getLegacyFilterEdit returns, for the last filter edit before format 3, the sequence
// up to which the old filter had selected events, and that up to which it had rejected the rest.
func (c *consumer) getLegacyFilterEdit() (selectedThrough, rejectedThrough uint64) {
	_, _ = fmt.Sscan(c.info.Config.Metadata[metaFilterEdit], &selectedThrough, &rejectedThrough) // usually absent
	return selectedThrough, rejectedThrough
}

// upgradePosition keeps the pending messages of a legacy consumer apart from later
// ones, by retiring it. An idle consumer is only marked.
func (c *consumer) upgradePosition(p *position) {
	_, rejectedThrough := c.getLegacyFilterEdit()
	switch {
	case *p.getCurrent() != c.segment:
	case c.info.NumAckPending == 0 && rejectedThrough < c.getNextSequence():
		p.getCurrent().HasRecords = true
	default:
		p.split(max(c.getNextSequence(), rejectedThrough+1), c.Epoch, false)
	}
}

// getConsumerInfo returns nil for a consumer that does not exist.
func getConsumerInfo(ctx context.Context, stream jetstream.Stream, name string) (*jetstream.ConsumerInfo, error) {
	var c interface {
		CachedInfo() *jetstream.ConsumerInfo
	}
	c, err := stream.Consumer(ctx, name)
	if errors.Is(err, jetstream.ErrNotPullConsumer) { // eventing-natss also creates push consumers
		c, err = stream.PushConsumer(ctx, name)
	}
	if err != nil {
		return nil, ignoreError(err, jetstream.ErrConsumerNotFound)
	}
	return c.CachedInfo(), nil
}

func writeConsumer(ctx context.Context, stream jetstream.Stream, c jetstream.ConsumerConfig) (*jetstream.ConsumerInfo, error) {
	written, err := stream.CreateOrUpdateConsumer(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", c.Durable, err)
	}
	return written.CachedInfo(), nil
}

func (s *consumerSet) getConsumerName(seg segment) string {
	return fmt.Sprintf("%s_%d", getStoredName(s.cursor.ref), seg.Generation)
}

// getFilterSubjects returns the subjects that a segment's consumer selects, or nil for all.
func (s *consumerSet) getFilterSubjects(seg segment) []string {
	l := s.cursor.log
	stream, userSubject, allEvents := l.getStreamConfig(), l.settings.Consumer.FilterSubject, l.subjectPrefix+">"
	_, natssSubject := getNatssNames(l.ref)
	switch {
	case userSubject != "" && server.SubjectsCollide(userSubject, natssSubject) && !server.SubjectsCollide(userSubject, allEvents):
		return []string{userSubject, allEvents} // it was written to select the events that eventing-natss stored
	case userSubject != "":
		return []string{userSubject}
	case stream.Retention == jetstream.InterestPolicy:
		return nil // a narrower filter would delete the pending messages outside it
	case seg.isRetired():
		return []string{l.subjectPrefix + "none"}
	}
	patterns := l.router.GetPatterns(s.config.Load().Filters.GetUnion().Requires())
	if patterns == nil || stream.Mirror != nil || len(stream.Sources) > 0 || stream.SubjectTransform != nil {
		return nil
	}
	return append(patterns, slices.DeleteFunc(slices.Clone(stream.Subjects), func(s string) bool { return s == allEvents })...)
}

// applySettings sets the updatable fields that follow the subscription and the consumer template.
func (s *consumerSet) applySettings(c *jetstream.ConsumerConfig, seg segment) {
	template := s.cursor.log.settings.Consumer
	c.AckWait, c.MaxAckPending, c.SampleFrequency = s.cursor.log.getLease(seg.Ordered), cmp.Or(template.MaxAckPending, -1), template.SampleFrequency
	if !seg.Ordered {
		c.BackOff = getBackOffArray(s.config.Load().Subscription.Delivery.Backoff, c.AckWait)
		c.AckWait = c.BackOff[0]
	}
}

// ensureCurrent returns the current segment's consumer, and whether it had to create it.
func (s *consumerSet) ensureCurrent(ctx context.Context, seg segment, update bool) (c *consumer, isCreated bool, err error) {
	l := s.cursor.log
	info, err := getConsumerInfo(ctx, l.stream.Load(), s.getConsumerName(seg))
	if err != nil {
		return nil, false, err
	}
	isCreated = info == nil
	desired := jetstream.ConsumerConfig{
		Durable: s.getConsumerName(seg), Description: s.cursor.ref.String(), Metadata: map[string]string{metaCursor: s.cursor.id},
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: seg.From,
		MaxDeliver: -1, // at a limit the server would drop a pending event
	}
	if l.settings.Consumer.ReplayPolicy == config.ReplayOriginal {
		desired.ReplayPolicy = jetstream.ReplayOriginalPolicy
	}
	if isCreated {
		s.applySettings(&desired, seg)
	} else {
		desired = info.Config
	}
	if s.appliedBackOff == nil {
		s.appliedBackOff = desired.BackOff
	}
	if update && s.config.Load().Edited {
		s.applySettings(&desired, seg)
	}
	desired.FilterSubjects = s.getFilterSubjects(seg)
	// A legacy consumer keeps its array, which is the only record of its waits.
	if isCreated || update && !seg.isLegacy() && !reflect.DeepEqual(desired, info.Config) {
		info, err = writeConsumer(ctx, l.stream.Load(), desired)
		if !isCreated {
			s.cursor.notifyReplicas("")
		}
	}
	return &consumer{seg, info, l.getLease(seg.Ordered)}, isCreated, err
}

// ensureRetired keeps new messages from a retired consumer. Once nothing is
// pending there, it deletes the consumer and returns nil.
func (s *consumerSet) ensureRetired(ctx context.Context, seg segment) (*consumer, error) {
	l := s.cursor.log
	info, err := getConsumerInfo(ctx, l.stream.Load(), s.getConsumerName(seg))
	if err != nil {
		return nil, err
	}
	if info == nil || info.NumAckPending == 0 || seg.Until <= seg.From && seg.isLegacy() {
		if err := l.state.purgeSubject(ctx, s.cursor.getProgressSubject(seg.Generation, "*"), 0); err != nil {
			return nil, err
		}
		return nil, deleteConsumer(ctx, l.stream.Load(), s.getConsumerName(seg))
	}
	if subjects := s.getFilterSubjects(seg); !slices.Equal(subjects, info.Config.FilterSubjects) {
		info.Config.FilterSubjects = subjects
		info, err = writeConsumer(ctx, l.stream.Load(), info.Config)
	}
	return &consumer{seg, info, l.getLease(seg.Ordered)}, err
}
