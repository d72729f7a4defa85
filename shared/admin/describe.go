package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

const (
	// statsTimeout bounds Stats calls, so that status and metrics respond during a backend outage.
	statsTimeout     = 4 * time.Second
	statsConcurrency = 32
	maxSampledWaits  = 48
)

// describeTopics fetches the subscriptions' Stats concurrently.
func describeTopics(ctx context.Context, topics ...*engine.Topic) []Topic {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	described := make([]Topic, len(topics))
	// One worker group per backend, so that a blocked backend cannot starve the others.
	jobs := map[string][]func(){}
	for i, t := range topics {
		spec, err, subscriptions := t.Spec(), t.CheckReady(), t.Subscriptions()
		summaries := make([]Summary, len(subscriptions))
		described[i] = Topic{
			Ref: spec.Ref, Backend: spec.Backend, Paths: ensureNonNil(spec.Paths),
			Ready: err == nil, Message: formatError(err), Counts: t.GetCounts(), Subscriptions: summaries,
		}
		for j, s := range subscriptions {
			jobs[spec.Backend] = append(jobs[spec.Backend], func() { summaries[j] = buildSummary(t, s.TakeSnapshot(ctx)) })
		}
	}
	var backends errgroup.Group
	for _, list := range jobs {
		backends.Go(func() error {
			var group errgroup.Group
			group.SetLimit(statsConcurrency)
			for _, job := range list {
				group.Go(func() error { job(); return nil })
			}
			return group.Wait()
		})
	}
	_ = backends.Wait() // no job fails
	return described
}

func describeSubscription(ctx context.Context, s *engine.Subscription) Subscription {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	snapshot := s.TakeSnapshot(ctx)
	full := Subscription{
		Summary: buildSummary(s.Topic(), snapshot), Conditions: snapshot.GetConditions(),
		Filter: snapshot.Spec.Filter.String(), Reply: redactDestination(snapshot.Spec.Reply), Delivery: describeDelivery(snapshot.Spec.Delivery),
		End: snapshot.End, Replay: snapshot.Replay, StartApplied: snapshot.StartApplied,
		History: ensureNonNil(snapshot.History), Failures: []Attempt{},
	}
	for _, f := range snapshot.Failures {
		full.Failures = append(full.Failures, describeAttempt(f))
	}
	return full
}

func buildSummary(topic *engine.Topic, snapshot engine.Snapshot) Summary {
	s := Summary{
		Ref: snapshot.Spec.Ref, Topic: topic.Spec().Ref, Subscriber: snapshot.Spec.Subscriber.Redacted(), Generation: snapshot.Generation,
		State: snapshot.GetState(), Ready: snapshot.ReadyErr == nil, Paused: snapshot.Paused,
		InFlight: snapshot.InFlight, Counts: snapshot.Counts, FailingSince: snapshot.FailingSince,
	}
	messages := []string{formatError(snapshot.ReadyErr), snapshot.Problem, snapshot.Stats.Warning}
	if c := snapshot.Stats; snapshot.StatsErr == nil {
		s.Stored = &Stored{Backlog: c.Backlog, PastEnd: c.PastEnd, Waiting: c.Waiting, Parked: c.Parked, Lost: c.Lost, Malformed: c.Malformed, Warning: c.Warning}
	} else if snapshot.ReadyErr == nil {
		messages = append(messages, "cannot count the stored events: "+snapshot.StatsErr.Error())
	}
	s.Message = strings.Join(slices.DeleteFunc(messages, func(m string) bool { return m == "" }), "; ")
	if len(snapshot.Failures) > 0 {
		s.LastFailure = new(describeAttempt(snapshot.Failures[0]))
	}
	now := time.Now()
	for _, f := range snapshot.Failures {
		if f.RetryAt.After(now) && (s.NextRetry.IsZero() || f.RetryAt.Before(s.NextRetry)) {
			s.NextRetry = f.RetryAt
		}
	}
	return s
}

func describeDelivery(d model.Delivery) Delivery {
	capped, uncapped := d.Backoff, d.Backoff
	uncapped.Max = 0
	described := Delivery{
		Retry: capped.Retries, BackoffPolicy: string(cmp.Or(capped.Policy, backoff.Exponential)),
		BackoffDelay: toSeconds(capped.Delay), BackoffMax: toSeconds(capped.Max), BackoffJitter: capped.Jitter,
		Timeout: toSeconds(d.Timeout), TTL: toSeconds(d.TTL), DeadLetterSink: redactDestination(d.DeadLetterSink),
		MaxBatchSize: d.MaxBatchSize, Order: string(d.Order), MaxConcurrency: d.MaxConcurrency, RateLimit: d.RateLimit,
		Waits: []Wait{}, Total: toSeconds(capped.Total(capped.Retries)), UncappedTotal: toSeconds(uncapped.Total(capped.Retries)),
	}
	last := min(capped.Retries, max(2*capped.Plateau(), 12))
	samples := min(last, maxSampledWaits)
	for i := range samples {
		k := 1 + i*(last-1)/max(samples-1, 1)
		described.Waits = append(described.Waits, Wait{k, toSeconds(capped.Wait(k)), toSeconds(uncapped.Wait(k))})
	}
	return described
}

func describeAttempt(f engine.RecentFailure) Attempt {
	return Attempt{Failure: describeFailure(f.Failure, f.EventID, f.EventType, f.EventSource), Stage: f.Stage, RetryAt: f.RetryAt}
}

func describeFailure(f backend.Failure, id, eventType, source string) Failure {
	return Failure{
		EventID: id, EventType: eventType, EventSource: source,
		At: f.At, Reason: string(f.Reason), Attempts: f.Attempts, Destination: f.Destination, Status: f.Status, Response: string(f.Response),
	}
}

func describeParked(p *backend.Parked) Parked {
	e, f := p.Event, getFailure(p)
	return Parked{
		ID: p.ID, Failure: describeFailure(f, e.Get("id"), e.Get("type"), e.Get("source")),
		Accepted: e.Accepted, Bytes: len(e.Data), Sink: f.Sink,
	}
}

func getFailure(p *backend.Parked) backend.Failure {
	if p.Progress.Failure == nil {
		return backend.Failure{}
	}
	return *p.Progress.Failure
}

func toSeconds(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Duration converts s, and saturates at backoff.Forever.
func (s Seconds) Duration() time.Duration {
	if s >= toSeconds(backoff.Forever) {
		return backoff.Forever
	}
	return time.Duration(float64(s) * float64(time.Second)).Round(time.Microsecond)
}

func redactDestination(d *model.Destination) string {
	if d == nil {
		return ""
	}
	return d.Redacted()
}

func formatError(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// ensureNonNil makes a nil slice encode as [] instead of null.
func ensureNonNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
