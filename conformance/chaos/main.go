// Chaos runs Backstop under load on a three-node NATS or Kafka cluster while it
// injects faults, and checks the outcome of every accepted event.
// docs/reliability.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type options struct {
	backend, kinds                             string
	seed                                       uint64
	events, faultCount, replicas, bytes, batch int
	rate                                       float64
	soak                                       time.Duration
	injectsLoss                                bool
}

func main() {
	var o options
	var names []string
	for _, f := range faults {
		names = append(names, f.name)
	}
	backends := flag.String("backends", "jetstream,kafka", "backends, with commas: jetstream, kafka, or embedded, which has one replica and no cluster")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1_000_000), "fixes the order, targets and lengths of the faults")
	flag.IntVar(&o.events, "events", 200_000, "the minimum number of accepted events")
	flag.IntVar(&o.faultCount, "faults", 24, "the number of faults")
	flag.StringVar(&o.kinds, "kinds", "", "only these faults, with commas: "+strings.Join(names, ", "))
	flag.IntVar(&o.replicas, "replicas", 3, "dispatcher replicas")
	flag.Float64Var(&o.rate, "rate", 2000, "the maximum events per second")
	flag.IntVar(&o.bytes, "bytes", 256, "the size of an event's data")
	flag.IntVar(&o.batch, "batch", 1, "events in a producer's request: 1, 2, 4, 8 or 16")
	flag.DurationVar(&o.soak, "soak", 0, "run this long at -rate, terminate no process, and fail if memory or goroutines grow")
	flag.BoolVar(&o.injectsLoss, "plant-loss", false, "lose some events on purpose, to show that the checker fails")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, strings.Split(*backends, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, backends []string) error {
	if flag.NArg() > 0 || o.replicas < 1 || o.rate < 1 || o.rate > 1e6 || o.soak != 0 && o.soak < 10*time.Second {
		return errors.New("expected no arguments, -replicas of 1 or more, -rate from 1 to 1,000,000 and a -soak of 10s or more")
	}
	if o.batch < 1 || keyCount/producerCount%o.batch != 0 {
		return errors.New("expected a -batch of 1, 2, 4, 8 or 16")
	}
	for _, o.backend = range backends {
		dir, err := os.MkdirTemp("", "backstop-chaos-")
		if err != nil {
			return err
		}
		fmt.Printf("%s, seed %d\n", o.backend, o.seed)
		if err := runExperiment(ctx, o, dir, func(format string, args ...any) { fmt.Printf(format+"\n", args...) }); err != nil {
			return fmt.Errorf("%s, seed %d, with logs in %s:\n%w", o.backend, o.seed, dir, err)
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}
