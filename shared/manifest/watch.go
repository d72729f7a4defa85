package manifest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"
)

// Watch polls, because notifications miss what matters here: swapped symbolic
// links, directories that are replaced whole, and network and container mounts.
const (
	pollInterval = 50 * time.Millisecond
	// maxPollInterval bounds the interval where there are so many files that polling is costly.
	maxPollInterval = 300 * time.Millisecond

	// modTimeResolution is how far apart two writes can be and still share a modification time.
	modTimeResolution = 2 * time.Second
)

// Watch polls the files until ctx is done. When their content or read error changes,
// it calls prepare, and after the debounce period the function that prepare returned.
// Preparing overlaps the debounce period; a result that a later change supersedes is
// never applied.
func (s *Source) Watch(ctx context.Context, prepare func([]File, error) (apply func())) {
	var (
		applied, prepared = snapshot{files: s.files}, snapshot{}
		apply             func()
		changes           pendingChanges
	)
	recheckAt := time.Now().Add(modTimeResolution)
	timer := time.NewTimer(pollInterval)
	defer timer.Stop()
	for unchangedPollCount := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		now, current := time.Now(), s.list()
		timer.Reset(min(max(pollInterval, 20*time.Since(now)), maxPollInterval))
		unchangedPollCount++
		if waits := current.changesSince(s.seen); len(waits) > 0 {
			s.seen, unchangedPollCount = current, 0
			changes.add(waits, now)
		}
		pending := changes.debounces != nil
		settled, overdue := changes.getState(now)
		due := settled || overdue || !pending && !recheckAt.IsZero() && now.After(recheckAt)
		if early := pending && unchangedPollCount == 1; !due && !early {
			continue
		}
		var read snapshot
		read.files, read.err = s.read(current)
		if wait := findLongestWait(s.list().changesSince(current)); wait > debounceReplaced || (wait > 0 && !overdue) {
			continue // They changed while being read.
		}
		changed := !read.equal(applied)
		if changed && (apply == nil || !read.equal(prepared)) {
			prepared, apply = read, prepare(read.files, read.err)
		}
		if !due {
			continue
		}
		changes.debounces, recheckAt = nil, time.Time{}
		if pending || read.err != nil {
			recheckAt = now.Add(modTimeResolution)
		}
		if changed {
			applied, s.files = read, read.files
			apply()
		}
		prepared, apply = snapshot{}, nil
	}
}

// snapshot is the result of one read of the files.
type snapshot struct {
	files []File
	err   error
}

func (v snapshot) equal(other snapshot) bool {
	return fmt.Sprint(v.err) == fmt.Sprint(other.err) &&
		slices.EqualFunc(v.files, other.files, func(a, b File) bool { return a.Name == b.Name && bytes.Equal(a.Data, b.Data) })
}
