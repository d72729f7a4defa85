package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

func init() { registerCommand(newSinkCommand) }

type sinkOptions struct {
	listen, retryAfter       string
	output                   outputFormat
	fail                     bool
	failFirst, status, count int
	failRate                 float64
	failFor, delay           time.Duration
}

func newSinkCommand() *cobra.Command {
	var o sinkOptions
	cmd := &cobra.Command{
		Use:   "sink",
		Short: "Print the CloudEvents that arrive, failing on request",
		Long: `Receive CloudEvents on any path and print a line for each attempt, with the gap
since that event's previous one. The --fail flags make it a failing subscriber.`,
		Example: "  backstop sink --fail-first 5\n  backstop sink --fail-for 30s --status 429 --retry-after 3",
		Args:    cobra.NoArgs,
		RunE:    o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:9090", "the `ADDRESS` to listen on; port 0 picks a free one")
	flags.BoolVar(&o.fail, "fail", false, "fail every attempt")
	flags.IntVar(&o.failFirst, "fail-first", 0, "fail the first `N` attempts of each event")
	flags.DurationVar(&o.failFor, "fail-for", 0, "fail for this long, from the first event")
	flags.Float64Var(&o.failRate, "fail-rate", 0, "fail this `FRACTION` of requests at random, from 0 to 1")
	flags.IntVar(&o.status, "status", http.StatusServiceUnavailable, "the HTTP status of a failure")
	flags.StringVar(&o.retryAfter, "retry-after", "", "the Retry-After header of a failure, in `SECONDS` or as a date")
	flags.DurationVar(&o.delay, "delay", 0, "wait this long before responding")
	flags.IntVarP(&o.count, "count", "n", 0, "exit once `N` different events have been accepted")
	o.output.register(cmd, "text, or json for one object a line with the whole event")
	return cmd
}

func (o *sinkOptions) run(cmd *cobra.Command, _ []string) error {
	switch {
	case o.status < 300 || o.status > 599:
		return fmt.Errorf("--status must be from 300 to 599, got %d", o.status)
	case !(o.failRate >= 0 && o.failRate <= 1):
		return fmt.Errorf("--fail-rate must be from 0 to 1, got %v", o.failRate)
	case o.failFirst < 0 || o.count < 0 || o.failFor < 0 || o.delay < 0:
		return errors.New("--fail-first, --fail-for, --delay and --count must not be negative")
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	cmd.PrintErrf("Listening on http://%s\n", listener.Addr())
	receiver := newReceiver(o, cmd.OutOrStdout())
	server := &http.Server{Handler: receiver, ReadTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return cmd.Context() }}
	defer server.Close()
	serveErrors := make(chan error, 1)
	go func() { serveErrors <- server.Serve(listener) }()
	select {
	case err := <-serveErrors:
		return err
	case <-cmd.Context().Done():
	case <-receiver.complete:
	}
	// Finish the in-flight responses, or their events would be redelivered.
	shutdownCtx, cancel := context.WithTimeout(context.Background(), o.delay+time.Second)
	defer cancel()
	if err := server.Shutdown(shutdownCtx); err != nil && shutdownCtx.Err() == nil {
		return err
	}
	accepted, attempts := receiver.getTotals()
	cmd.PrintErrf("Accepted %s in %s.\n", formatCount(accepted, "event"), formatCount(attempts, "attempt"))
	if accepted < o.count {
		return fmt.Errorf("stopped before %d had arrived", o.count)
	}
	return nil
}
