package backendtest

import (
	"errors"
	"strconv"
	"sync"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/filter"
)

func (f *fixture) assertState(store backend.StateStore, key, expected string) backend.Revision {
	f.Helper()
	value, revision, err := store.Get(f.Context(), key)
	if err != nil || string(value) != expected {
		f.Fatalf("Get(%q) returned %q and %v, expected %q", key, value, err, expected)
	}
	return revision
}

func (f *fixture) setState(store backend.StateStore, key, value string) {
	f.Helper()
	f.must(backend.UpdateState(f.Context(), store, key, func([]byte) ([]byte, error) { return []byte(value), nil }))
}

var stateCases = map[string]func(*fixture){
	"Put needs the current revision": func(f *fixture) {
		for _, store := range []backend.StateStore{f.log.StateStore(), f.openCursor().StateStore()} {
			for _, values := range [][2]string{{"", "one"}, {"one", "two"}} {
				revision := f.assertState(store, "key", values[0])
				f.must(store.Put(f.Context(), "key", []byte(values[1]), revision))
				if err := store.Put(f.Context(), "key", []byte("stale"), revision); !errors.Is(err, backend.ErrConflict) {
					f.Errorf("Put with an outdated revision returned %v", err)
				}
			}
			f.assertState(store, "key", "two")
		}
	},
	"values are separate by key and store, and survive a restart": func(f *fixture) {
		open := func(index int, initial string) backend.StateStore {
			return f.openCursorWith(index, backend.CursorOptions{Start: f.getBounds().Next, ControlState: []byte(initial)}, filter.History{{}}).StateStore()
		}
		first, second := open(0, "first"), open(1, "second")
		f.setState(first, "other", "1")
		f.setState(second, backend.ControlKey, "2")
		f.setState(f.log.StateStore(), "other", "3")
		f.restart()
		first, second = open(0, "ignored"), open(1, "ignored")
		f.assertState(first, backend.ControlKey, "first")
		f.assertState(first, "other", "1")
		f.assertState(second, backend.ControlKey, "2")
		f.assertState(second, "other", "")
		f.assertState(f.log.StateStore(), "other", "3")
	},
	"concurrent updates are all kept": func(f *fixture) {
		stores := []backend.StateStore{f.openCursor().StateStore()}
		if f.harness.HasReplicas {
			stores = append(stores, f.startProcess().openCursor().StateStore())
		}
		var writers sync.WaitGroup
		for i := range 12 {
			writers.Go(func() {
				err := backend.UpdateState(f.Context(), stores[i%len(stores)], "count", func(old []byte) ([]byte, error) {
					count, _ := strconv.Atoi(string(old)) // absent at first
					return []byte(strconv.Itoa(count + 1)), nil
				})
				if err != nil {
					f.Error(err)
				}
			})
		}
		writers.Wait()
		f.assertState(stores[0], "count", "12")
	},
	"Watch reports a change on another replica": func(f *fixture) {
		f.requireReplicas()
		watcher, writer := f.openCursor().StateStore(), f.startProcess().openCursor().StateStore()
		for _, value := range []string{"one", "two"} {
			select {
			case <-watcher.Watch():
			case <-time.After(quietPeriod):
			}
			f.setState(writer, backend.ControlKey, value)
			select {
			case <-watcher.Watch():
			case <-time.After(20 * time.Second):
				f.Fatalf("Watch did not report the value %q", value)
			}
			f.assertState(watcher, backend.ControlKey, value)
		}
	},
}
