package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"backstop.dev/conformance"
	"backstop.dev/conformance/load"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

// dispatcher is the system under measurement.
type dispatcher interface {
	// start sets the trial's target and pids, and adds to its closers.
	start(ctx context.Context, t *trial) error
	// getServerPID returns the PID of the server that stores its events, or zero.
	getServerPID() int
	isDurable() bool
}

// backstop is `backstop serve` on one backend.
type backstop struct {
	serve.Harness
	binary string
	server *rig.Server
}

var backendNames = []string{"inmemory", "embedded", "jetstream", "kafka"}

// openBackend starts the backend's server, unless a flag names one.
func openBackend(ctx context.Context, o *options, name string) (*backstop, error) {
	binary, err := serve.Binary()
	if err != nil {
		return nil, err
	}
	jetStream := serve.Harness{ChannelKind: serve.JetStreamChannel, BrokerClass: "NatsJetStreamBroker"}
	switch name {
	case "inmemory":
		return &backstop{binary: binary, Harness: serve.Harness{ChannelKind: serve.InMemoryChannel, BrokerClass: "InMemory"}}, nil
	case "embedded":
		return &backstop{binary: binary, Harness: jetStream}, nil
	case "jetstream":
		b, url := &backstop{binary: binary, Harness: jetStream}, o.natsURL
		if url == "" {
			nats, err := rig.StartNATS(ctx, rig.NATSOptions{})
			if err != nil {
				return nil, err
			}
			b.server, url = nats.Nodes[0], nats.URL
		}
		b.Flags = []string{"--nats-url", url}
		return b, nil
	case "kafka":
		b, brokers := &backstop{binary: binary, Harness: serve.Harness{ChannelKind: serve.KafkaChannel, BrokerClass: "Kafka"}}, o.kafkaBrokers
		if brokers == "" {
			kafka, err := rig.StartKafka(ctx, rig.KafkaOptions{Optimize: true})
			if err != nil {
				return nil, err
			}
			b.server, brokers = kafka.Nodes[0], kafka.Brokers
		}
		b.Flags = []string{"--kafka-brokers", brokers}
		return b, nil
	}
	return nil, fmt.Errorf("unknown backend %q: expected %s", name, strings.Join(backendNames, ", "))
}

func (b *backstop) isDurable() bool { return b.BrokerClass != "InMemory" }

func (b *backstop) getServerPID() int {
	if b.server == nil {
		return 0
	}
	return b.server.PID()
}

func (b *backstop) close() error {
	if b.server == nil {
		return nil
	}
	return b.server.Close()
}

func (b *backstop) start(ctx context.Context, t *trial) error {
	flags := slices.Concat(b.Flags, strings.Fields(t.options.serveFlags))
	if t.tls {
		flags = append(flags, "--tls-cert", t.tlsIdentity.file, "--tls-key", t.tlsIdentity.file)
	}
	d, err := serve.NewWithBinary(b.binary, t.dir, flags...)
	if err != nil {
		return err
	}
	// A clean stop, so that the next run does not wait for this one's sessions to end.
	t.closers = append(t.closers, d.Close, func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), progressTimeout)
		defer cancel()
		return d.Scale(ctx, 0)
	})
	resources := t.buildResources(b.Harness)
	startCtx, cancel := context.WithTimeout(ctx, 10*progressTimeout)
	defer cancel()
	if err := errors.Join(d.Apply(ctx, resources...), d.Scale(startCtx, 1)); err != nil {
		return err
	}
	replica := d.Replicas()[0]
	t.backstop, t.subscription, t.pids = d, resources[1], []int{replica.PID()}
	t.setTarget(replica.Ingress, resources[0].Metadata.Namespace+"/"+resources[0].Metadata.Name)
	t.options.logProgress("  process %d, admin %s", replica.PID(), replica.Admin)
	return nil
}

func (t *trial) setTarget(address, path string) {
	t.target = load.Target{URL: "http://" + address + "/" + path}
	if t.tls {
		t.target = load.Target{URL: "https://" + address + "/" + path, TLS: t.tlsIdentity.config}
	}
}

// withoutServer is embedded by dispatchers that have no storage server to measure.
type withoutServer struct{}

func (withoutServer) getServerPID() int { return 0 }
func (withoutServer) isDurable() bool   { return false }

// baseline is Knative's InMemoryChannel.
type baseline struct{ withoutServer }

func (baseline) start(ctx context.Context, t *trial) error {
	var subscribers []conformance.Fields
	for route := range t.subscribers {
		s := conformance.Fields{"name": fmt.Sprint("sub-", route), "subscriberUri": t.subscriber.URL(route), "delivery": t.delivery}
		if t.reply {
			s["replyUri"] = t.subscriber.URL(1)
		}
		if t.tls {
			s["subscriberCACerts"] = t.tlsIdentity.certificate
		}
		subscribers = append(subscribers, s)
	}
	path := filepath.Join(t.dir, "subscribers.json")
	text, err1 := json.Marshal(subscribers)
	address, err2 := rig.FreeAddress()
	if err := errors.Join(err1, err2, os.WriteFile(path, text, 0o600)); err != nil {
		return err
	}
	args := []string{"-listen", address, "-subscribers", path}
	if t.tls {
		args = append(args, "-cert", t.tlsIdentity.file)
	}
	process, err := serve.StartProcess(filepath.Join(t.dir, "knative.log"), exec.Command(t.options.knative, args...))
	if err != nil {
		return fmt.Errorf("%w; `make bench` builds the baseline", err)
	}
	t.pids, t.closers = []int{process.PID()}, append(t.closers, process.Kill)
	t.setTarget(address, "bench/events")
	return process.Await(ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// external is a dispatcher that the user runs, already subscribed to -sink.
type external struct{ withoutServer }

func (external) start(_ context.Context, t *trial) error {
	if t.tls {
		return errors.New("-target cannot be given the certificate of this case")
	}
	t.target, t.pids = load.Target{URL: t.options.target, Host: t.options.host}, t.options.pids
	return nil
}
