package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATSOptions describes a NATS server or cluster. The zero value is one server
// with file storage on a free port.
type NATSOptions struct {
	Nodes int
	// Address fixes the first node's address.
	Address string
	// Config is added to each node's configuration, and JetStream to its
	// jetstream block.
	Config, JetStream string
	// Files are written beside the configuration, in the working directory.
	Files map[string][]byte
	// Connect holds what a client needs under that Config.
	Connect  []nats.Option
	Detached bool
}

// NATS is a running NATS server or cluster with JetStream.
type NATS struct {
	// URL lists every node, separated by commas.
	URL     string
	Nodes   []*Server
	options NATSOptions
}

// StartNATS returns once JetStream is ready.
func StartNATS(ctx context.Context, o NATSOptions) (*NATS, error) {
	count := max(o.Nodes, 1)
	addresses := make([]string, 2*count) // for clients, then for routes
	addresses[0] = o.Address
	for i := range addresses {
		var err error
		if addresses[i] == "" {
			if addresses[i], err = FreeAddress(); err != nil {
				return nil, err
			}
		}
	}
	n := &NATS{URL: "nats://" + strings.Join(addresses[:count], ",nats://"), options: o}
	for i := range count {
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {\nstore_dir: data\n%s\n}\n%s\n", i, addresses[i], o.JetStream, o.Config)
		if count > 1 {
			config += fmt.Sprintf("cluster {\nname: rig\nno_advertise: true\nlisten: %q\nroutes: [\"nats://%s\"]\n}\n", addresses[count+i], strings.Join(addresses[count:], `", "nats://`))
		}
		node, err := n.startNode(ctx, addresses[i], config)
		if err != nil {
			return nil, errors.Join(err, n.Close())
		}
		n.Nodes = append(n.Nodes, node)
	}
	if err := n.WaitReady(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *NATS) startNode(ctx context.Context, address, config string) (*Server, error) {
	dir, err := os.MkdirTemp("", "backstop-nats-")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "nats.conf")
	err = os.WriteFile(path, []byte(config), 0o600)
	for name, content := range n.options.Files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return Run(ctx, Spec{
		Name: "NATS", Dir: dir, Addresses: []string{address}, Args: []string{"-c", path}, Detached: n.options.Detached,
		Command: func(ctx context.Context) ([]string, error) {
			binary, err := buildNATSServer(ctx)
			return []string{binary}, err
		},
		ContainerCommand: []string{"/nats-server"},
		Image: Image{
			Official: "nats:" + server.VERSION + "-scratch",
			Name:     "backstop-test/nats:" + server.VERSION,
			Files: func(ctx context.Context) (map[string]string, error) {
				binary, err := buildNATSServer(ctx)
				return map[string]string{"/nats-server": binary}, err
			},
		},
	})
}

// buildNATSServer builds the server at the version that this module requires.
func buildNATSServer(ctx context.Context) (string, error) {
	dir, err := Cached("nats-server-"+server.VERSION, func(dir string) error {
		build := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, "nats-server"), "github.com/nats-io/nats-server/v2")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
	return filepath.Join(dir, "nats-server"), err
}

// Connect opens a client connection, which the caller closes.
func (n *NATS) Connect() (jetstream.JetStream, error) {
	conn, err := nats.Connect(n.URL, n.options.Connect...)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// WaitReady waits until JetStream can create a stream with a replica on every node.
func (n *NATS) WaitReady(ctx context.Context) error {
	var lastErr error
	err := waitUntil(ctx, func(ctx context.Context) bool {
		lastErr = n.probe(ctx)
		return lastErr == nil
	})
	if err != nil {
		return fmt.Errorf("JetStream is not ready: %w\n%s", lastErr, n.Nodes[0].Logs())
	}
	return nil
}

func (n *NATS) probe(ctx context.Context) error {
	js, err := n.Connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "RIG_PROBE", Replicas: len(n.Nodes)}); err != nil {
		return err
	}
	return js.DeleteStream(ctx, "RIG_PROBE")
}

// Close kills every node and deletes its data.
func (n *NATS) Close() (err error) {
	for _, node := range n.Nodes {
		err = errors.Join(err, node.Close())
	}
	return err
}
