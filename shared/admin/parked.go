package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine"
)

const (
	// MaxPage is the most parked events in a page, and the most IDs in a request.
	MaxPage         = 1000
	defaultPageSize = 100
	// maxBufferedBytes bounds the size of the events that one request keeps in memory.
	maxBufferedBytes = 8 << 20
	maxBatchEvents   = 500
	// stepDuration is how long one request scans parked events before it responds.
	stepDuration = time.Second
)

// scanParked calls visit for each parked event until it returns false or stepDuration has
// passed. It returns the ID to continue after, or "" at the end.
func scanParked(ctx context.Context, store engine.ParkedEvents, after string, visit func(*backend.Parked) bool) (next string, err error) {
	var deadline time.Time
	err = store.Scan(ctx, after, func(p *backend.Parked) bool {
		// Start timing at the first event, so that a backend's startup latency does not use up the step.
		if deadline.IsZero() {
			deadline = time.Now().Add(stepDuration)
		}
		if !visit(p) || time.Now().After(deadline) {
			next = p.ID
		}
		return next == ""
	})
	return next, err
}

func listParked(r *http.Request, s *engine.Subscription) (any, error) {
	query := r.URL.Query()
	filter, err := parseFilter(query)
	if err != nil {
		return nil, err
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || limit < 1 || limit > MaxPage {
		return nil, newBadRequest("limit must be from 1 to %d", MaxPage)
	}
	store, err := s.GetParkedEvents()
	if err != nil {
		return nil, err
	}
	page, bufferedBytes, pageFull := ParkedPage{Items: []Parked{}}, 0, false
	page.Next, err = scanParked(r.Context(), store, query.Get("after"), func(p *backend.Parked) bool {
		if filter.matches(p) {
			pageFull = len(page.Items) == limit || bufferedBytes > maxBufferedBytes
			if !pageFull {
				page.Items = append(page.Items, describeParked(p))
				bufferedBytes += len(p.Event.Head())
			}
		}
		return !pageFull
	})
	if pageFull {
		page.Next = page.Items[len(page.Items)-1].ID
	}
	return page, err
}

func getParked(r *http.Request, s *engine.Subscription) (any, error) {
	store, err := s.GetParkedEvents()
	if err != nil {
		return nil, err
	}
	p, err := store.Get(r.Context(), r.PathValue("id"))
	if errors.Is(err, backend.ErrNotFound) {
		return nil, newNotParkedError(r.PathValue("id"))
	} else if err != nil {
		return nil, err
	}
	return ParkedEvent{Parked: describeParked(p), Attributes: maps.Collect(p.Event.Attributes()), Data: p.Event.Data}, nil
}

func newNotParkedError(ids ...string) error {
	return newProblem(http.StatusNotFound, fmt.Sprintf("no parked event has the ID %.200s", strings.Join(ids, ", ")))
}

func (s *Server) redriveParked(r *http.Request, sub *engine.Subscription) (any, error) {
	return s.runUnparkStep(r, sub, "redriven", sub.Redrive)
}

func (s *Server) purgeParked(r *http.Request, sub *engine.Subscription) (any, error) {
	return s.runUnparkStep(r, sub, "purged", sub.Purge)
}

type unparkAction func(context.Context, []*backend.Parked) error

func (s *Server) runUnparkStep(r *http.Request, sub *engine.Subscription, logVerb string, action unparkAction) (any, error) {
	var selection Selection
	if err := decodeBody(r, &selection); err != nil {
		return nil, err
	}
	switch hasIDs := len(selection.IDs) > 0; {
	case hasIDs == selection.All:
		return nil, newBadRequest("give either ids or all")
	case hasIDs && (selection.Filter != Filter{} || selection.Continue != ""):
		return nil, newBadRequest("filter and continue go with all, not with ids")
	case len(selection.IDs) > MaxPage:
		return nil, newBadRequest("a request takes at most %d ids", MaxPage)
	}
	if err := selection.Filter.validate(); err != nil {
		return nil, err
	}
	store, err := sub.GetParkedEvents()
	if err != nil {
		return nil, err
	}
	// Without the lock, two concurrent redrives would both send the same events.
	unlock, err := s.unparkLocks.lock(r.Context(), sub)
	if err != nil {
		return nil, err
	}
	defer unlock()
	batcher := unparkBatcher{store: store, action: action}
	if selection.All {
		err = batcher.addMatching(r.Context(), selection)
	} else {
		err = batcher.addByID(r.Context(), selection.IDs)
	}
	if err == nil {
		err = batcher.flush(r.Context())
	}
	if batcher.Count > 0 {
		s.options.Logger.Info("parked events "+logVerb, "subscription", sub.Spec().String(), "events", batcher.Count, "from", r.RemoteAddr)
	}
	return batcher.Step, err
}

// unparkBatcher passes parked events to action, in batches bounded by maxBatchEvents and
// maxBufferedBytes.
type unparkBatcher struct {
	Step
	store      engine.ParkedEvents
	action     unparkAction
	batch      []*backend.Parked
	batchBytes int
}

func (batcher *unparkBatcher) addEvent(ctx context.Context, p *backend.Parked) error {
	batcher.batch = append(batcher.batch, p)
	batcher.batchBytes += p.Event.Size()
	if len(batcher.batch) < maxBatchEvents && batcher.batchBytes < maxBufferedBytes {
		return nil
	}
	return batcher.flush(ctx)
}

func (batcher *unparkBatcher) flush(ctx context.Context) error {
	if len(batcher.batch) == 0 {
		return nil
	}
	// Ignore the client's cancellation: interrupting a redrive mid-batch would duplicate events.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if err := batcher.action(ctx, batcher.batch); err != nil {
		return err
	}
	batcher.Count += len(batcher.batch)
	batcher.batch, batcher.batchBytes = nil, 0
	return nil
}

func (batcher *unparkBatcher) addByID(ctx context.Context, ids []string) error {
	seen := map[string]bool{}
	for _, id := range ids {
		if seen[id] {
			continue
		}
		seen[id] = true
		p, err := batcher.store.Get(ctx, id)
		if err == nil {
			err = batcher.addEvent(ctx, p)
		} else if errors.Is(err, backend.ErrNotFound) {
			batcher.Missing, err = append(batcher.Missing, id), nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addMatching adds the events that match selection.Filter. It skips those parked after the
// first step started, so that it terminates even if every redriven event is parked again.
func (batcher *unparkBatcher) addMatching(ctx context.Context, selection Selection) error {
	startTime, after := time.Now(), ""
	if selection.Continue != "" {
		nanoseconds, id, found := strings.Cut(selection.Continue, ".")
		n, err := strconv.ParseInt(nanoseconds, 10, 64)
		if err != nil || !found {
			return newBadRequest("continue is not from an earlier step")
		}
		startTime, after = time.Unix(0, n), id
	}
	var addErr error
	next, err := scanParked(ctx, batcher.store, after, func(p *backend.Parked) bool {
		// Failure.At may come from another replica's skewed clock, so also check Redriven, which
		// this replica set.
		if p.Progress.Redriven <= startTime.UnixMilli() && !getFailure(p).At.After(startTime) && selection.Filter.matches(p) {
			addErr = batcher.addEvent(ctx, p)
		}
		return addErr == nil
	})
	if next != "" {
		batcher.Continue = fmt.Sprintf("%d.%s", startTime.UnixNano(), next)
	}
	return errors.Join(addErr, err)
}
