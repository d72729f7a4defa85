// Package duplicates implements the de-duplication window. Duplicates are stored like
// other events: the Router sends each to its original's partition, whose owner's
// Detector excludes it from delivery.
package duplicates

import (
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/offsetset"
	"backstop.dev/shared/dedup"
	"backstop.dev/shared/event"
)

// Detector finds one partition's duplicates. It is not safe for concurrent use.
type Detector struct {
	// Offsets holds the known duplicates, and Unsaved those that have yet to be stored.
	Offsets, Unsaved offsetset.Set
	// Watermark is the first offset that has not been checked. WatermarkTime is the
	// timestamp before it, in Unix milliseconds.
	Watermark, WatermarkTime int64

	window *dedup.Window
}

// Enable starts detection. Until then, the Detector reports only Offsets.
func (d *Detector) Enable(window time.Duration) { d.window = dedup.NewWindow(window) }

// IsEnabled reports whether Enable was called.
func (d *Detector) IsEnabled() bool { return d.window != nil }

// IsDuplicate reports whether r repeats an earlier event. Only the read at the head,
// which sees each record once and in order, finds new duplicates.
func (d *Detector) IsDuplicate(r *client.Record, e *event.Event, isAtHead bool) bool {
	if d.Offsets.Contains(r.Offset) {
		return true
	}
	if !isAtHead || d.window == nil {
		return false
	}
	isRepeat := d.window.IsDuplicate(e)
	if r.Offset < d.Watermark { // a new owner is refilling the window
		return false
	}
	d.Watermark, d.WatermarkTime = r.Offset+1, r.Time.UnixMilli()
	// After a crash, Offsets can extend past Watermark. Those records were checked already.
	if count := len(d.Offsets); !isRepeat || count > 0 && d.Offsets[count-1].To > r.Offset {
		return false
	}
	d.Offsets.Add(r.Offset, r.Offset+1)
	d.Unsaved.Add(r.Offset, r.Offset+1)
	return true
}
