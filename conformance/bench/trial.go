package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"backstop.dev/conformance"
	"backstop.dev/conformance/load"
	"backstop.dev/conformance/serve"
)

// result is what one run measured. A value that it did not measure is zero.
type result struct {
	// Count is deliveries or, for validate and start-up, resources.
	Count   int
	Elapsed time.Duration
	// CPU is the dispatcher's, and ServerCPU that of NATS or Kafka.
	CPU, ServerCPU, LoadCPU time.Duration
	P50, P99                time.Duration
	// LateP99 is how long after their wait retries arrived.
	LateP99              time.Duration
	PeakBytes            uint64
	Duplicates, Refusals int64
}

// trial is one run of one scenario, on a dispatcher of its own.
type trial struct {
	scenario
	options        *options
	dispatcher     dispatcher
	dir            string
	workloadRouter *workloadRouter

	subscriber  *load.Subscriber
	tlsIdentity *tlsIdentity
	target      load.Target
	pids        []int
	// backstop and subscription are set if the dispatcher is Backstop.
	backstop     *serve.Dispatcher
	subscription conformance.Resource
	closers      []func() error
}

func runTrial(ctx context.Context, o *options, dispatcher dispatcher, s scenario) (r result, err error) {
	t := &trial{scenario: s, options: o, dispatcher: dispatcher, workloadRouter: newWorkloadRouter()}
	if t.dir, err = os.MkdirTemp("", "backstop-bench-"); err != nil {
		return r, err
	}
	defer func() {
		if err != nil && t.backstop != nil {
			err = fmt.Errorf("%w\n%s", err, t.backstop.Logs())
		}
		for i := range t.closers {
			err = errors.Join(err, t.closers[len(t.closers)-1-i]())
		}
		err = errors.Join(err, os.RemoveAll(t.dir))
	}()
	var tlsConfig *tls.Config
	if s.tls {
		if t.tlsIdentity, err = newTLSIdentity(t.dir); err != nil {
			return r, err
		}
		tlsConfig = t.tlsIdentity.config
	}
	if t.subscriber, err = load.Listen(o.sink, tlsConfig, t.workloadRouter.handle); err != nil {
		return r, err
	}
	t.closers = append(t.closers, t.subscriber.Close)
	if s.measure == nil {
		s.measure = measureThroughput
	}
	if r, err = s.measure(ctx, t); err == nil {
		r.PeakBytes = readPeakBytes(t.pids...)
	}
	return r, err
}

// buildResources returns the scenario's topics, each followed by its subscriptions.
func (t *trial) buildResources(h serve.Harness) (all []conformance.Resource) {
	// A new namespace, since a server may still hold an earlier run's.
	namespace := "b" + strings.ToLower(rand.Text()[:8])
	for n := range t.topics {
		topic := h.ChannelKind
		if t.broker {
			topic = conformance.BrokerOfClass(h.BrokerClass)
		}
		topic = topic.Named(namespace, fmt.Sprint("events-", n)).WithDelivery(t.topicDelivery)
		all = append(all, topic)
		for i := range t.subscribers + t.idleTriggers {
			s := topic.Subscriber(fmt.Sprint("sub-", n, "-", i), t.buildDestination(i)).WithDelivery(t.delivery)
			if t.reply {
				s = s.With(conformance.Fields{"reply": t.buildDestination(1)})
			}
			if t.idleTriggers > 0 {
				s = s.With(t.buildFilter(i))
			}
			all = append(all, s)
		}
	}
	return all
}

func (t *trial) buildDestination(route int) conformance.Fields {
	destination := conformance.Fields{"uri": t.subscriber.URL(route)}
	if t.tls {
		destination["CACerts"] = t.tlsIdentity.certificate
	}
	return destination
}

// buildFilter matches the load's events for the first Trigger alone.
func (t *trial) buildFilter(i int) conformance.Fields {
	eventType := load.EventType
	if i > 0 {
		eventType = fmt.Sprint("dev.backstop.other", i)
	}
	expression := conformance.Fields{"exact": conformance.Fields{"type": eventType}}
	if t.cesql {
		expression = conformance.Fields{"cesql": fmt.Sprintf("source LIKE '/l%%' AND type = '%s'", eventType)}
	}
	return conformance.Fields{"filters": []conformance.Fields{expression}}
}

// newProducer opens the scenario's connections, for events of the given shape.
func (t *trial) newProducer(shape load.Shape) (func(context.Context, *workload, float64) error, error) {
	posters := make([]*load.Poster, t.connections)
	for i := range posters {
		p, err := load.NewPoster(t.target, shape)
		if err != nil {
			return nil, err
		}
		posters[i], t.closers = p, append(t.closers, func() error { p.Close(); return nil })
	}
	return func(ctx context.Context, w *workload, rate float64) error {
		return w.post(ctx, posters, shape.PerRequest(), rate)
	}, nil
}

// measureUntilDelivered measures from the start of begin to the workload's last delivery.
func (t *trial) measureUntilDelivered(ctx context.Context, w *workload, begin func() error) (result, error) {
	server := t.dispatcher.getServerPID()
	r := result{Count: len(w.arrived), CPU: -readCPUTime(t.pids...), ServerCPU: -readCPUTime(server), LoadCPU: -readCPUTime(os.Getpid())}
	startedAt := time.Now()
	if err := begin(); err != nil {
		return r, err
	}
	if err := w.waitForDeliveries(ctx); err != nil {
		return r, err
	}
	r.CPU, r.ServerCPU, r.LoadCPU = r.CPU+readCPUTime(t.pids...), r.ServerCPU+readCPUTime(server), r.LoadCPU+readCPUTime(os.Getpid())
	r.Elapsed, r.Duplicates, r.Refusals = w.getLastArrival().Sub(startedAt), w.duplicates.Load(), w.refusals.Load()
	return r, nil
}

// readCPUTime and readPeakBytes return zero, meaning not measured, without a process or /proc.
func readCPUTime(pids ...int) (sum time.Duration) {
	for _, pid := range pids {
		if process, err := procfs.NewProc(pid); err == nil {
			stat, _ := process.Stat()
			sum += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	return sum
}

func readPeakBytes(pids ...int) (sum uint64) {
	for _, pid := range pids {
		if process, err := procfs.NewProc(pid); err == nil {
			status, _ := process.NewStatus()
			sum += status.VmHWM
		}
	}
	return sum
}
