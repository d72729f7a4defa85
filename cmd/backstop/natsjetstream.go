package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/pflag"

	"backstop.dev/natsjetstream"
	"backstop.dev/shared/backend"
)

func init() {
	registerKind(natsjetstream.Kind)
	registerBackend(natsjetstream.Kind.Backend, addJetStreamFlags)
}

func addJetStreamFlags(flags *pflag.FlagSet) func(*slog.Logger) (backend.Backend, error) {
	var o natsjetstream.Options
	flags.StringVar(&o.DataDir, "data-dir", "backstop-data", "the `DIRECTORY` of embedded JetStream's data; empty forbids embedding")
	flags.BoolVar(&o.NoSync, "no-sync", false, "respond with 202 before embedded JetStream syncs: faster, but a power cut can lose the last second")
	flags.StringVar(&o.Connection.URL, "nats-url", "", "the `URL` of an external NATS server, or several with commas")
	flags.IntVar(&o.Replicas, "nats-replicas", 0, "the replicas of each stream that does not set its own (default 1)")
	flags.DurationVar(&o.History, "nats-history", natsjetstream.DefaultHistory, "how long JetStream keeps delivered events for replay")
	files := []struct {
		flag, usage string
		content     *string
	}{
		{"nats-creds", "a NATS credentials `FILE`", &o.Connection.Credentials},
		{"nats-ca", "a PEM `FILE` of the authorities to trust for NATS", &o.Connection.CA},
		{"nats-cert", "a PEM `FILE` with the client certificate for NATS", &o.Connection.Certificate},
		{"nats-key", "a PEM `FILE` with that certificate's key", &o.Connection.Key},
	}
	for _, file := range files {
		flags.String(file.flag, "", file.usage)
	}
	return func(log *slog.Logger) (backend.Backend, error) {
		for _, file := range files {
			if path := flags.Lookup(file.flag).Value.String(); path != "" {
				content, err := os.ReadFile(path)
				if err != nil {
					return nil, fmt.Errorf("--%s: %w", file.flag, err)
				}
				*file.content = string(content)
			}
		}
		switch {
		case o.Replicas < 0 || o.Replicas > 5:
			return nil, errors.New("--nats-replicas must be from 1 to 5")
		case o.History < time.Second:
			return nil, errors.New("--nats-history must be at least 1s")
		}
		o.Logger = log
		return natsjetstream.New(o), o.Check()
	}
}
