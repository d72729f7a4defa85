package engine

import (
	"backstop.dev/shared/engine/internal/control"
	"backstop.dev/shared/engine/internal/executor"
)

// The types of the internal packages that callers see.
type (
	// Tracer sees each request.
	Tracer = executor.Tracer
	// Span is one traced request.
	Span = executor.Span
	// Attempt describes a request that is about to be made.
	Attempt = executor.Attempt
	// Stage names the receiver of a request.
	Stage = executor.Stage
	// Counts counts a subscription's results in this process.
	Counts = executor.Counts
	// Histogram holds request durations.
	Histogram = executor.Histogram
	// RecentFailure is a failed attempt.
	RecentFailure = executor.RecentFailure
	// Replay describes a move of the cursor.
	Replay = control.Replay
	// HistoryEntry is one pause, resume, start or stop.
	HistoryEntry = control.HistoryEntry
)

// The stages.
const (
	ToSubscriber     = executor.ToSubscriber
	ToReplyTarget    = executor.ToReplyTarget
	ToDeadLetterSink = executor.ToDeadLetterSink
)

var (
	// DurationBuckets are the upper bounds of a Histogram.
	DurationBuckets = executor.DurationBuckets
	// ErrPosition marks a start or end position that cannot be used.
	ErrPosition = control.ErrPosition
)
