package manifest

import (
	"fmt"
	"os"
	"time"
)

const (
	// How long a file must stay unchanged before it is applied. A file that was
	// replaced by a rename is complete. One that is written in place, or is missing,
	// may be in the middle of a save. One that was truncated to zero is probably the
	// target of a shell redirection whose command is still running.
	debounceReplaced  = pollInterval / 2
	debounceWritten   = 400 * time.Millisecond
	debounceTruncated = 10 * time.Second
	// maxRenameDelay is how long continuous renames can postpone a read.
	maxRenameDelay = 200 * time.Millisecond
)

// pendingChanges are the changes that have been detected and not yet applied.
type pendingChanges struct {
	startedAt time.Time
	// debounces has a deadline per file, so that saving one cannot shorten another's.
	debounces map[string]debounce
}

type debounce struct {
	until    time.Time
	replaced bool
}

func (p *pendingChanges) add(waits map[string]time.Duration, now time.Time) {
	if p.debounces == nil {
		p.startedAt, p.debounces = now, map[string]debounce{}
	}
	for name, wait := range waits {
		p.debounces[name] = debounce{now.Add(wait), wait == debounceReplaced}
	}
}

// getState reports whether every deadline has passed, and whether renames alone have
// postponed the changes for maxRenameDelay.
func (p *pendingChanges) getState(now time.Time) (settled, overdue bool) {
	settled = p.debounces != nil
	overdue = settled && now.Sub(p.startedAt) >= maxRenameDelay
	for _, d := range p.debounces {
		if now.Before(d.until) {
			settled, overdue = false, overdue && d.replaced
		}
	}
	return settled, overdue
}

func findLongestWait(waits map[string]time.Duration) (wait time.Duration) {
	for _, w := range waits {
		wait = max(wait, w)
	}
	return wait
}

// changesSince returns the debounce period of each file that differs from previous.
// The empty name represents a change in the listing error.
func (l listing) changesSince(previous listing) map[string]time.Duration {
	if fmt.Sprint(l.err) != fmt.Sprint(previous.err) {
		return map[string]time.Duration{"": debounceWritten}
	}
	waits, before, after := map[string]time.Duration{}, previous.files(), l.files()
	for name, info := range after {
		switch old := before[name]; {
		case old == nil:
			waits[name] = debounceWritten
		case !os.SameFile(old, info) && info.Size() > 0:
			waits[name] = debounceReplaced
		case os.SameFile(old, info) && info.Size() == 0 && old.Size() > 0:
			waits[name] = debounceTruncated
		case info.Size() != old.Size() || !info.ModTime().Equal(old.ModTime()) || info.Mode() != old.Mode():
			waits[name] = debounceWritten
		}
	}
	for name := range before {
		if after[name] == nil {
			waits[name] = debounceWritten
		}
	}
	return waits
}

// files omits streams, which never change.
func (l listing) files() map[string]os.FileInfo {
	files := make(map[string]os.FileInfo, len(l.entries))
	for _, p := range l.entries {
		if p.info != nil {
			files[p.name] = p.info
		}
	}
	return files
}
