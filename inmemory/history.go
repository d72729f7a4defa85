package inmemory

import (
	"sync"
	"sync/atomic"
	"time"

	"backstop.dev/shared/event"
	"backstop.dev/shared/queue"
)

// entry is an event in a log.
type entry struct {
	event  *event.Event
	log    *log
	offset int64
	size   int64
	// itemCount counts the cursors' items that point to the entry.
	itemCount atomic.Int32
}

// history keeps the newest entries of all logs, for replay.
type history struct {
	maxBytes int64

	mu        sync.Mutex
	entries   queue.Queue[*entry]
	byteCount int64
}

// trimmedEntries describes the last entry of a log that the history has dropped.
type trimmedEntries struct {
	lastOffset   int64
	lastAccepted time.Time
}

func (h *history) add(e *entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.entries.Push(e)
	h.byteCount += e.size
	for h.byteCount > h.maxBytes {
		oldest := h.entries.Pop()
		h.byteCount -= oldest.size
		oldest.log.trimmed = trimmedEntries{oldest.offset, oldest.event.Accepted}
	}
}

func (h *history) getTrimmed(l *log) trimmedEntries {
	h.mu.Lock()
	defer h.mu.Unlock()
	return l.trimmed
}

// listFrom returns the entries of l from offset on.
func (h *history) listFrom(l *log, offset int64) (entries []*entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for e := range h.entries.All() {
		if e.log == l && e.offset >= offset {
			entries = append(entries, e)
		}
	}
	return entries
}
