package backendtest

import (
	"context"
	"fmt"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
)

// assertListed checks how many logs and cursors List returns for the fixture's topic.
func (f *fixture) assertListed(expected int) {
	f.Helper()
	f.call(func(ctx context.Context) error {
		all, err := f.backend.List(ctx)
		count := 0
		for _, stored := range all {
			if stored.Topic == f.topic.Ref {
				count++
			}
		}
		if err == nil && count != expected {
			err = fmt.Errorf("the topic has %d listed items, expected %d", count, expected)
		}
		return err
	})
}

var storageCases = map[string]func(*fixture){
	"Remove deletes a cursor with its events and state, and can be repeated": func(f *fixture) {
		c := f.openUnordered()
		f.openCursorWith(1, backend.CursorOptions{Start: f.getBounds().Next}, filter.History{{}})
		f.appendEvents("a1 a2 a3")
		c.park(1)
		c.enqueue(backend.Retries, markFailed(time.Hour, c.fetchWithin(backend.LogQueue, 1, waitTimeout)...))
		f.setState(c.StateStore(), "other", "1")
		c.close()
		f.assertListed(3)
		for range 2 {
			f.must(f.backend.Remove(f.Context(), backend.Stored{Topic: f.topic.Ref, Subscription: &c.spec.Ref}))
		}
		f.assertListed(2)
		c = f.openUnordered()
		c.waitForCounts(counts{})
		f.assertState(c.StateStore(), "other", "")
	},
	"Remove deletes a log, and can be repeated": func(f *fixture) {
		c := f.openCursor()
		f.appendEvents("a1")
		f.closeLog()
		f.assertListed(2)
		for _, stored := range []backend.Stored{{Topic: f.topic.Ref}, {Topic: f.topic.Ref}, {Topic: f.topic.Ref, Subscription: &c.spec.Ref}} {
			f.must(f.backend.Remove(f.Context(), stored))
		}
		f.assertListed(0)
	},
	"rotated credentials leave no client behind": func(f *fixture) {
		if f.harness.IssueCredentials == nil {
			f.Skip("the backend has no credentials")
		}
		reopen := func() Credentials {
			f.closeLog()
			credentials := f.harness.IssueCredentials(f.T, f.topic)
			f.openLog()
			f.openUnordered()
			return credentials
		}
		old := reopen()
		if old.CountConnections() == 0 {
			f.Fatal("the backend did not connect with the credentials")
		}
		reopen()
		f.call(func(context.Context) error {
			if count := old.CountConnections(); count > 0 {
				return fmt.Errorf("the old credentials still have %d connections", count)
			}
			return nil
		})
		old.Revoke()
		f.closeLog()
		f.assertListed(2)
		f.must(f.backend.Remove(f.Context(), backend.Stored{Topic: f.topic.Ref}))
		f.assertListed(0)
	},
}
