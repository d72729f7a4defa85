package main

import (
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"backstop.dev/inmemory"
	"backstop.dev/shared/backend"
)

// backendFlags adds a backend's flags, and returns a constructor to call after they are
// parsed. The constructor does not connect to a server.
type backendFlags func(*pflag.FlagSet) func(*slog.Logger) (backend.Backend, error)

var backendRegistry = map[string]backendFlags{inmemory.Kind.Backend: addInMemoryFlags}

// registerBackend adds a backend under its kind's name. Call it from init.
func registerBackend(name string, flags backendFlags) { backendRegistry[name] = flags }

func addInMemoryFlags(flags *pflag.FlagSet) func(*slog.Logger) (backend.Backend, error) {
	backlog, history := byteSize(inmemory.DefaultMaxBacklog), byteSize(inmemory.DefaultMaxHistory)
	flags.Var(&backlog, "max-memory-backlog", "the limit on the pending, waiting and parked events of in-memory topics")
	flags.Var(&history, "max-memory-history", "what in-memory topics keep for replay")
	return func(*slog.Logger) (backend.Backend, error) {
		if backlog < 1<<10 {
			return nil, errors.New("--max-memory-backlog must be at least 1KiB")
		}
		return inmemory.New(inmemory.Config{MaxBacklog: int64(backlog), MaxHistory: int64(history)}), nil
	}
}

// listPrivateBackends names those whose storage no other process can be using.
func listPrivateBackends(all map[string]backend.Backend) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if backend.IsPrivate(all[name]) {
			names = append(names, name)
		}
	}
	return names
}
