package control

import (
	"context"
	"errors"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
	"backstop.dev/shared/model"
)

// EndTimeDelay is how long after an end time it is resolved to offsets, so that
// the events accepted just before it have been stored.
const EndTimeDelay = time.Second

// Pause is the command that stops delivery.
func Pause(_ context.Context, s *State) error {
	s.setPaused(true)
	return nil
}

// Resume is the command that ends a pause or, if there is none, removes the end position.
func Resume(_ context.Context, s *State) error {
	if !s.Paused {
		s.Problem, s.Blocked = "", false
		s.setEnd(resolvedPosition{})
	}
	s.setPaused(false)
	return nil
}

// SetPositions is the replay command. An empty start moves nothing, and an empty
// end removes the end position.
func SetPositions(log backend.Log, start, end string) Change {
	return func(ctx context.Context, s *State) error {
		r, err := resolveRange(ctx, log, start, end)
		if err := errors.Join(err, r.problem); err != nil {
			return err
		}
		s.Problem, s.Blocked = "", false
		if start != "" {
			s.setStart(r.start, r.end)
		}
		s.setEnd(r.end)
		return nil
	}
}

// ApplyDeclared applies what changed in the resource's enabled, startPosition and endPosition.
func ApplyDeclared(log backend.Log, declared model.Control) Change {
	return func(ctx context.Context, s *State) error {
		previous := s.Declared
		s.Declared = declared
		if declared.Paused != previous.Paused {
			s.setPaused(declared.Paused)
		}
		if declared.Start == previous.Start && declared.End == previous.End {
			return nil
		}
		start := declared.Start
		if start == s.StartApplied {
			start = ""
		}
		r, err := resolveRange(ctx, log, start, declared.End)
		if err != nil {
			return err
		}
		s.Problem, s.Blocked = "", r.blocks
		if r.problem != nil {
			s.Problem = r.problem.Error()
		}
		if r.blocks {
			return nil
		}
		moves := r.start.text != ""
		if moves {
			s.StartApplied = declared.Start
			s.setStart(r.start, r.end)
		}
		if moves || declared.End != previous.End || declared.End != s.End && declared.End != "" {
			s.setEnd(r.end)
		}
		return nil
	}
}

// ResolveEndTime replaces an end time that has passed with its offsets.
func ResolveEndTime(log backend.Log) Change {
	return func(ctx context.Context, s *State) (err error) {
		if s.EndTime.IsZero() || time.Since(s.EndTime) < EndTimeDelay {
			return nil
		}
		s.EndOffsets, err = log.Locate(ctx, s.EndTime.Add(time.Nanosecond))
		s.EndTime = time.Time{}
		return err
	}
}

// SetFilter puts f in force from the end of the log on. Unless isEdit is true it
// only fills an empty history, or a replica with an old spec would undo another's edit.
func SetFilter(log backend.Log, f *filter.Filter, isEdit bool) Change {
	return func(ctx context.Context, s *State) error {
		if len(s.Filters) == 0 {
			s.Filters = filter.History{{Filter: f}}
		}
		if !isEdit || s.Filters.GetLatest().String() == f.String() {
			return nil
		}
		bounds, err := log.GetBounds(ctx)
		s.Filters = s.Filters.Append(bounds.Next, f)
		return err
	}
}

// TrimFilters drops the filters that no pending event needs.
func TrimFilters(floor backend.Seek) Change {
	return func(_ context.Context, s *State) error {
		// A floor from before the last seek says nothing about what will be read again.
		if floor.Epoch == s.Seek.Epoch {
			s.Filters = s.Filters.TrimBefore(floor.To)
		}
		return nil
	}
}

// EnableDeadLetterQueue records that the subscription has a dead letter sink.
func EnableDeadLetterQueue(_ context.Context, s *State) error {
	s.HasDeadLetterQueue = true
	return nil
}
