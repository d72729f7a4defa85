package backendtest

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"backstop.dev/shared/backend"
)

func (c *cursor) park(count int) {
	c.fixture.Helper()
	deliveries := markFailed(0, c.fetchWithin(backend.LogQueue, count, waitTimeout)...)
	c.fixture.call(func(ctx context.Context) error { return c.ParkedStore().Put(ctx, deliveries) })
}

func (c *cursor) listParkedIDs(afterID string) (ids []string) {
	c.fixture.Helper()
	c.fixture.must(c.ParkedStore().Scan(c.fixture.Context(), afterID, func(p *backend.Parked) bool {
		ids = append(ids, p.ID)
		return true
	}))
	return ids
}

var parkedCases = map[string]func(*fixture){
	"a parked event keeps its ID, data and progress through a restart": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents("a1")
		c.park(1)
		c.waitForCounts(counts{parked: 1})
		id := c.listParkedIDs("")[0]
		f.restart()
		c = f.openUnordered()
		p, err := c.ParkedStore().Get(f.Context(), id)
		f.must(err)
		if p.ID != id || url.PathEscape(id) != id || string(p.Event.Data) != "data of a1" || p.Progress.Failure.Status != 503 {
			f.Errorf("Get(%q) returned %+v", id, p)
		}
		c.assertEmpty(backend.LogQueue)
	},
	"an unknown or malformed ID gives ErrNotFound": func(f *fixture) {
		store := f.openCursor().ParkedStore()
		for _, id := range []string{"", "0", "99999", "99999-z", "../x", "a b"} {
			if _, err := store.Get(f.Context(), id); !errors.Is(err, backend.ErrNotFound) {
				f.Errorf("Get(%q) returned %v", id, err)
			}
		}
		if err := store.Scan(f.Context(), "../x", func(*backend.Parked) bool { return true }); !errors.Is(err, backend.ErrNotFound) {
			f.Errorf("Scan after a malformed ID returned %v", err)
		}
	},
	"Scan continues after a deleted ID, and no ID is used again": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents(generateIDs(700))
		c.park(700)
		c.waitForCounts(counts{parked: 700})
		ids := c.listParkedIDs("")
		for range 2 {
			f.must(c.ParkedStore().Delete(f.Context(), slices.Concat(ids[:100], ids[600:])))
		}
		c.waitForCounts(counts{parked: 500})
		if rest := c.listParkedIDs(ids[50]); !slices.Equal(rest, ids[100:600]) {
			f.Errorf("Scan returned %d IDs, expected the remaining 500 in their order", len(rest))
		}
		f.appendEvents("b1")
		c.park(1)
		c.waitForCounts(counts{parked: 501})
		if added := c.listParkedIDs(ids[599]); len(added) != 1 || slices.Contains(ids, added[0]) {
			f.Errorf("the new event has the IDs %q, expected one that was never used", added)
		}
	},
	"yield may delete what Scan returns": func(f *fixture) {
		c := f.openUnordered()
		f.appendEvents(generateIDs(20))
		c.park(20)
		c.waitForCounts(counts{parked: 20})
		f.must(c.ParkedStore().Scan(f.Context(), "", func(p *backend.Parked) bool {
			f.must(c.ParkedStore().Delete(f.Context(), []string{p.ID}))
			return true
		}))
		c.waitForCounts(counts{})
	},
}
