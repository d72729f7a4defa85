// Command brokers starts and stops servers for manual testing.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"backstop.dev/conformance/rig"
)

// serverStarters maps a name to the function that starts that Detached server.
var serverStarters = map[string]func(context.Context) (*rig.Server, error){
	"nats": func(ctx context.Context) (*rig.Server, error) {
		n, err := rig.StartNATS(ctx, rig.NATSOptions{Address: "127.0.0.1:14222", Detached: true})
		if err != nil {
			return nil, err
		}
		return n.Nodes[0], nil
	},
}

func main() {
	if err := runCommand(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "brokers:", err)
		os.Exit(1)
	}
}

func runCommand(ctx context.Context, args []string) error {
	if slices.Equal(args, []string{"down"}) {
		return rig.RemoveDetachedServers(ctx)
	}
	if len(args) == 0 || args[0] != "up" {
		return errors.New("usage: brokers up [NAME...] | down")
	}
	names := args[1:]
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(serverStarters))
	}
	var errs error
	for _, name := range names {
		if err := startServer(ctx, name); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errs
}

func startServer(ctx context.Context, name string) error {
	start, ok := serverStarters[name]
	if !ok {
		return errors.New("no such server")
	}
	server, err := start(ctx)
	if err != nil {
		return err
	}
	if err := server.RecordDetached(); err != nil {
		return errors.Join(err, server.Close())
	}
	fmt.Printf("%s is on %s\n", server.Name, server.Addresses[0])
	return nil
}
