package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/dispatcher"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/event"
	"backstop.dev/shared/sender"
)

// dataPlaneFlags are the limits and backends that serve and dispatcher share.
type dataPlaneFlags struct {
	limits          event.Limits
	maxHops         int
	shutdownTimeout time.Duration
	makeBackends    map[string]func(*slog.Logger) (backend.Backend, error)
}

func (d *dataPlaneFlags) register(flags *pflag.FlagSet) {
	d.limits = event.DefaultLimits()
	flags.Var((*byteSize)(&d.limits.EventBytes), "max-event-bytes", "the largest event")
	flags.Var((*byteSize)(&d.limits.HeaderBytes), "max-header-bytes", "the maximum size of a request's headers, or of an event's attributes")
	flags.Var((*byteSize)(&d.limits.BatchBytes), "max-batch-bytes", "the largest batch")
	flags.IntVar(&d.limits.BatchEvents, "max-batch-events", d.limits.BatchEvents, "the maximum number of events in a batch")
	flags.IntVar(&d.maxHops, "max-hops", engine.DefaultMaxHops, "the hop count at which reply and dead-letter loops stop")
	flags.DurationVar(&d.shutdownTimeout, "shutdown-timeout", dispatcher.DefaultShutdownTimeout, "how long in-flight requests may continue after SIGTERM")
	d.makeBackends = map[string]func(*slog.Logger) (backend.Backend, error){}
	for name, addFlags := range backendRegistry {
		d.makeBackends[name] = addFlags(flags)
	}
}

// buildOptions validates the flags and constructs the backends in names, or all if it is empty.
func (d *dataPlaneFlags) buildOptions(log *slog.Logger, names ...string) (dispatcher.Options, error) {
	o := dispatcher.Options{
		Engine:          engine.Options{Backends: map[string]backend.Backend{}, Sender: sender.Options{Limits: d.limits}, MaxHops: d.maxHops, Logger: log},
		ShutdownTimeout: d.shutdownTimeout,
	}
	switch {
	case d.limits.HeaderBytes < 1<<10 || d.limits.HeaderBytes > event.MaxHeadBytes/2:
		// The other half is reserved for the attributes that dead-lettering adds.
		return o, fmt.Errorf("--max-header-bytes must be from 1KiB to %dKiB", event.MaxHeadBytes/2>>10)
	case d.limits.BatchEvents < 1 || d.maxHops < 1 || d.shutdownTimeout <= 0:
		return o, errors.New("--max-batch-events, --max-hops and --shutdown-timeout must be positive")
	}
	for name, makeBackend := range d.makeBackends {
		if len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		var err error
		if o.Engine.Backends[name], err = makeBackend(log); err != nil {
			return o, err
		}
	}
	return o, nil
}
