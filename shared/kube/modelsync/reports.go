package modelsync

import (
	"context"
	"time"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/kube/report"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// retentionPollPeriod is the interval between reads of each subscription's retention warning.
const retentionPollPeriod = 30 * time.Second

// publishReports publishes each resource's state, and reports whether any is still opening.
func (s *Syncer) publishReports() (opening bool) {
	reports, warnings := make(map[model.Ref]*report.Report, len(s.entries)), *s.warnings.Load()
	for ref, e := range s.entries {
		r := &report.Report{UID: e.uid}
		reports[ref] = r
		err := e.err
		switch {
		case e.deleting:
			_, closing := s.closing.Load(e.uid)
			r.Released = !closing
		case err != nil:
		case e.topic != nil:
			if t := s.engine.Topic(ref); t != nil {
				err = t.CheckReady()
			}
		case e.subscription != nil:
			if subscription := s.engine.Subscription(ref); subscription != nil {
				// Call Ready before Status: if Ready returns nil, Status then reflects the current spec.
				err = subscription.CheckReady()
				status := subscription.GetStatus()
				r.Paused, r.StartApplied, r.History = status.Paused, status.StartApplied, status.History
				r.Problem, r.Blocked, r.Warning = status.Problem, status.Blocked, warnings[ref]
			}
		}
		switch {
		case err == nil:
			r.Revision = e.revision
		case engine.IsPending(err):
			opening = true
		default:
			r.Error = err.Error()
		}
	}
	s.publisher.Publish(reports)
	return opening
}

func (s *Syncer) watchRetention(ctx context.Context) {
	for wake.Sleep(ctx, retentionPollPeriod) {
		warnings := map[model.Ref]string{}
		for _, t := range s.engine.Topics() {
			for _, subscription := range t.Subscriptions() {
				ref := subscription.Spec().Ref
				statsCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
				stats, err := subscription.GetStats(statsCtx)
				cancel()
				if err != nil {
					stats.Warning = (*s.warnings.Load())[ref]
				}
				warnings[ref] = stats.Warning
			}
		}
		s.warnings.Store(&warnings)
	}
}
