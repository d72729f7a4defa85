package main

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/pflag"

	"backstop.dev/kafka"
	"backstop.dev/shared/backend"
)

func init() {
	registerKind(kafka.Kind)
	registerBackend(kafka.Kind.Backend, addKafkaFlags)
}

func addKafkaFlags(flags *pflag.FlagSet) func(*slog.Logger) (backend.Backend, error) {
	var o kafka.Options
	flags.StringVar(&o.Brokers, "kafka-brokers", "", "Kafka's `HOST:PORT,...`, for resources whose ConfigMap has no bootstrap.servers")
	flags.DurationVar(&o.SessionTimeout, "kafka-session-timeout", kafka.DefaultSessionTimeout, "how long a crashed replica keeps its Kafka partitions")
	return func(logger *slog.Logger) (backend.Backend, error) {
		if _, err := kafka.ParseBrokers(o.Brokers); err != nil && o.Brokers != "" {
			return nil, fmt.Errorf("--kafka-brokers: %w", err)
		}
		if o.SessionTimeout < time.Second || o.SessionTimeout > 30*time.Minute {
			return nil, errors.New("--kafka-session-timeout must be from 1s to 30m")
		}
		o.Logger = logger
		return kafka.New(o), nil
	}
}
