package progress

import (
	"sync"

	"backstop.dev/shared/filter"
)

// Filters indexes the filters of the open cursors.
type Filters struct {
	mu         sync.Mutex
	byCursorID map[string]*filter.Filter
	index      *filterIndex // nil after a change
}

// filterIndex is immutable. The results of Match are indexes into its slices.
type filterIndex struct {
	*filter.Index
	cursorIDs []string
	filters   []*filter.Filter
}

// Set replaces a cursor's filter.
func (f *Filters) Set(cursorID string, union *filter.Filter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byCursorID[cursorID], f.index = union, nil
}

// Delete removes the filter of a cursor that has no reader.
func (f *Filters) Delete(cursorID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.byCursorID, cursorID)
	f.index = nil
}

func (f *Filters) getIndex() *filterIndex {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.index == nil {
		x := &filterIndex{}
		for cursorID, union := range f.byCursorID {
			x.cursorIDs, x.filters = append(x.cursorIDs, cursorID), append(x.filters, union)
		}
		x.Index, f.index = filter.NewIndex(x.filters), x
	}
	return f.index
}
