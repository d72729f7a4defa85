package control

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// ErrPosition marks a start or end position that cannot be used.
var ErrPosition = errors.New("bad position")

// maxClockSkew lets the current time of another machine be a start.
const maxClockSkew = time.Minute

func newPositionError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrPosition, fmt.Sprintf(format, args...))
}

// resolvedPosition is a position that has been looked up in a log. Its zero value is no position.
type resolvedPosition struct {
	text string
	// offsets is nil for an end time that is in the future.
	offsets backend.Offsets
	time    time.Time
	// next is where the log ended.
	next backend.Offsets
}

func (p resolvedPosition) countEventsUntil(end resolvedPosition) (eventCount int64) {
	for i, from := range p.offsets {
		to := p.next[i]
		if i < len(end.offsets) {
			to = min(to, end.offsets[i])
		}
		eventCount += max(0, to-from)
	}
	return eventCount
}

func (p resolvedPosition) isAfter(end resolvedPosition) bool {
	if !p.time.IsZero() && !end.time.IsZero() {
		return p.time.After(end.time)
	}
	isPast := false
	for i := range min(len(p.offsets), len(end.offsets)) {
		if p.offsets[i] < end.offsets[i] {
			return false
		}
		// An end that names an offset includes it, so it lies one further.
		isPast = isPast || p.offsets[i] > end.offsets[i] || p.namesOffsets() && end.namesOffsets()
	}
	return isPast
}

func (p resolvedPosition) namesOffsets() bool {
	parsed, _ := model.ParsePosition(p.text)
	return parsed.Offsets != nil
}

// resolvedRange is a start and an end, either of which may be absent.
type resolvedRange struct {
	start, end resolvedPosition
	// problem wraps ErrPosition. A start that cannot be used is left out, but with
	// no usable end nothing may be delivered, and blocks is set.
	problem error
	blocks  bool
}

// resolveRange returns an error only if the backend failed.
func resolveRange(ctx context.Context, log backend.Log, start, end string) (s resolvedRange, err error) {
	if start == "" && end == "" {
		return s, nil
	}
	bounds, err := log.GetBounds(ctx)
	if err != nil {
		return s, err
	}
	if s.end, err = resolvePosition(ctx, log, bounds, end, true); errors.Is(err, ErrPosition) {
		return resolvedRange{problem: err, blocks: true}, nil
	} else if err != nil {
		return s, err
	}
	if s.start, err = resolvePosition(ctx, log, bounds, start, false); errors.Is(err, ErrPosition) {
		return resolvedRange{end: s.end, problem: err}, nil
	}
	if err == nil && s.start.isAfter(s.end) {
		return resolvedRange{problem: newPositionError("the start %s is after the end %s", start, end), blocks: true}, nil
	}
	return s, err
}

// resolvePosition looks up a position. An end includes the event that it names.
func resolvePosition(ctx context.Context, log backend.Log, bounds backend.Bounds, text string, isEnd bool) (resolvedPosition, error) {
	if text == "" {
		return resolvedPosition{}, nil
	}
	position, err := model.ParsePosition(text)
	if err != nil {
		return resolvedPosition{}, newPositionError("%v", err)
	}
	resolved := resolvedPosition{text: text, time: position.Time, next: bounds.Next}
	switch at := position.Time; {
	case position.Earliest:
		resolved.offsets = bounds.First
	case position.Latest:
		resolved.offsets = bounds.Next
	case position.Offsets != nil:
		resolved.offsets, err = checkOffsets(bounds, position.Offsets, text, isEnd)
	case isEnd && time.Until(at) > 0:
	case isEnd:
		resolved.offsets, err = log.Locate(ctx, at.Add(time.Nanosecond))
	case time.Until(at) > maxClockSkew:
		err = newPositionError("the start %s is in the future", text)
	case bounds.Trimmed && at.Before(bounds.Oldest):
		err = newPositionError("the start %s is older than what is stored, which begins at %s: use earliest to start there", text, bounds.Oldest.UTC().Format(time.RFC3339Nano))
	default:
		resolved.offsets, err = log.Locate(ctx, at)
	}
	return resolved, err
}

func checkOffsets(bounds backend.Bounds, named map[int32]int64, text string, isEnd bool) (backend.Offsets, error) {
	offsets := make(backend.Offsets, len(bounds.Next))
	for i := range offsets {
		offset, ok := named[int32(i)]
		switch {
		case !ok || len(named) != len(offsets):
			return nil, newPositionError("%s does not name exactly the log's partitions, as its end %s does", text, formatOffsets(bounds.Next))
		case isEnd:
			offset++
		case offset > bounds.Next[i]:
			return nil, newPositionError("the start %s is past the end of the log, %s", text, formatOffsets(bounds.Next))
		case offset < bounds.First[i] && bounds.Trimmed:
			return nil, newPositionError("the start %s is older than what is stored, which begins at %s: use earliest to start there", text, formatOffsets(bounds.First))
		default:
			offset = max(offset, bounds.First[i])
		}
		offsets[i] = offset
	}
	return offsets, nil
}

func formatOffsets(offsets backend.Offsets) string {
	if len(offsets) == 1 {
		return strconv.FormatInt(offsets[0], 10)
	}
	pairs := make([]string, len(offsets))
	for i, offset := range offsets {
		pairs[i] = fmt.Sprintf("%d:%d", i, offset)
	}
	return strings.Join(pairs, ",")
}
