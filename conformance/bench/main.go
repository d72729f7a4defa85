// Bench measures dispatchers from outside, in alternating pairs: Backstop on
// each backend, against Knative's InMemoryChannel or any other dispatcher.
// docs/performance.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	cases, backends                string
	duration, wait, warmUpDuration time.Duration
	pairs, events, waiting         int
	skipBaseline, verbose          bool

	knative, natsURL, kafkaBrokers, serveFlags string
	target, host, sink, otherBuild             string
	pids                                       []int
}

func main() {
	o := &options{}
	flag.StringVar(&o.cases, "cases", defaultCases, "cases to run, with commas; `all` is every one that -list does not mark as long")
	flag.StringVar(&o.backends, "backends", "inmemory", "backends, with commas: "+strings.Join(backendNames, ", "))
	flag.DurationVar(&o.duration, "duration", 4*time.Second, "about how long a run lasts")
	flag.DurationVar(&o.warmUpDuration, "warm", 0, "repeat the first case for this long beforehand, which warms up the JVM")
	flag.IntVar(&o.events, "events", 0, "events in a run, in place of -duration")
	flag.IntVar(&o.pairs, "pairs", 3, "pairs of runs for each case")
	short := flag.Bool("short", false, "one pair of 1.5 s runs, for tuning")
	flag.BoolVar(&o.skipBaseline, "alone", false, "run no baseline")
	flag.BoolVar(&o.verbose, "v", false, "show every run, and each dispatcher's process and admin address")
	list := flag.Bool("list", false, "list the cases")
	flag.IntVar(&o.waiting, "waiting", 0, "events that wait in the waiting cases (default 100,000 in memory, else 1,000,000)")
	flag.DurationVar(&o.wait, "wait", 3*time.Minute, "backoff in waiting-due, which must exceed the time to post the waiting events")
	flag.StringVar(&o.knative, "knative", filepath.Join(filepath.Dir(os.Args[0]), "bench-knative"), "the baseline's `program`")
	flag.StringVar(&o.natsURL, "nats-url", "", "use this NATS server, and start none")
	flag.StringVar(&o.kafkaBrokers, "kafka-brokers", "", "use these Kafka brokers, and start none")
	flag.StringVar(&o.serveFlags, "serve-flags", "", "more flags for backstop serve")
	flag.StringVar(&o.target, "target", "", "the dispatcher that takes events at this `URL` replaces Knative's InMemoryChannel")
	flag.StringVar(&o.otherBuild, "compare", "", "pair each case with the same case on this other backstop `program`")
	flag.StringVar(&o.host, "host", "", "Host header for -target")
	flag.Func("pid", "a `process` of -target, for its CPU time and memory; may be repeated", func(text string) error {
		pid, err := strconv.Atoi(text)
		o.pids = append(o.pids, pid)
		return err
	})
	flag.StringVar(&o.sink, "sink", "127.0.0.1:0", "`address` of the subscriber; -target must deliver to http://ADDRESS/0, /1 and so on")
	flag.Parse()
	if *short {
		o.pairs, o.duration = 1, 1500*time.Millisecond
	}
	if *list {
		listScenarios()
		return
	}
	debug.SetGCPercent(400) // the load generator's garbage collector would take CPU from the dispatcher
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o *options) logProgress(format string, args ...any) {
	if o.verbose {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

func (o *options) selectScenarios() (selected []scenario, err error) {
	for name := range strings.SplitSeq(o.cases, ",") {
		if s, ok := findScenario(name); ok {
			selected = append(selected, s)
			continue
		}
		if name != "all" {
			return nil, fmt.Errorf("unknown case %q: see -list", name)
		}
		for _, s := range scenarios {
			if !s.long {
				selected = append(selected, s.withDefaults())
			}
		}
	}
	return selected, nil
}

func run(ctx context.Context, o *options) error {
	selected, err := o.selectScenarios()
	switch {
	case err != nil:
		return err
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case o.pairs < 1 || o.duration <= 0 || o.events < 0 || o.waiting < 0:
		return errors.New("-pairs and -duration must be positive, and counts must not be negative")
	case o.target != "" && strings.HasSuffix(o.sink, ":0"):
		return errors.New("-target needs -sink, the address to which it delivers")
	case o.target != "" && o.cases == defaultCases:
		selected = selected[:1]
	}
	printHeader()
	for name := range strings.SplitSeq(o.backends, ",") {
		b, failure := openBackend(ctx, o, name)
		if failure != nil {
			return errors.Join(err, failure)
		}
		err = errors.Join(err, compareAll(ctx, o, name, b, selected), b.close())
	}
	return err
}

// variant is one of the two configurations in a comparison.
type variant struct {
	label      string
	dispatcher dispatcher
	scenario   scenario
	results    []result
}

// listVariants returns s on dispatcher, and the configuration that it is compared with.
func (o *options) listVariants(backend string, dispatcher *backstop, s scenario) []*variant {
	variants := []*variant{{label: backend, dispatcher: dispatcher, scenario: s}}
	switch other, ok := findScenario(s.compareWith); {
	case o.skipBaseline:
	case o.otherBuild != "":
		otherBuild := *dispatcher
		otherBuild.binary = o.otherBuild
		variants = append(variants, &variant{label: "other build", dispatcher: &otherBuild, scenario: s})
	case ok:
		variants = append(variants, &variant{label: backend + " " + other.name, dispatcher: dispatcher, scenario: other})
	case s.compareWith == knative && o.target != "":
		variants = append(variants, &variant{label: "target", dispatcher: external{}, scenario: s})
	case s.compareWith == knative:
		variants = append(variants, &variant{label: knative, dispatcher: baseline{}, scenario: s})
	}
	return variants
}

func compareAll(ctx context.Context, o *options, backend string, dispatcher *backstop, selected []scenario) (err error) {
	for startedAt := time.Now(); time.Since(startedAt) < o.warmUpDuration; {
		if err := runAlternatingPairs(ctx, o, 1, o.listVariants(backend, dispatcher, selected[0])); err != nil {
			return fmt.Errorf("warming %s: %w", backend, err)
		}
	}
	for _, s := range selected {
		variants := o.listVariants(backend, dispatcher, s)
		if failure := runAlternatingPairs(ctx, o, o.pairs, variants); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s on %s: %w", s.name, backend, failure))
		} else {
			printComparison(s.name, variants)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

// runAlternatingPairs runs A B, B A, A B, so that drift in the machine favours neither.
func runAlternatingPairs(ctx context.Context, o *options, pairs int, variants []*variant) error {
	order := slices.Clone(variants)
	for range pairs {
		for _, s := range order {
			r, err := runTrial(ctx, o, s.dispatcher, s.scenario)
			if err != nil {
				return fmt.Errorf("%s: %w", s.label, err)
			}
			s.results = append(s.results, r)
			o.logProgress("  %s: %+v", s.label, r)
		}
		slices.Reverse(order)
	}
	return nil
}
