package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"backstop.dev/shared/bearer"
)

func init() { registerCommand(newServeCommand) }

type serveFlags struct {
	manifests       manifestFlags
	dataPlane       dataPlaneFlags
	operations      operationsFlags
	log             logFlags
	listen          string
	token           secretFlag
	tlsCert, tlsKey string
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:     "serve -f PATH...",
		Short:   "Accept events and deliver them, as the manifests specify",
		Example: "  backstop serve -f examples/ --resolve orders=http://127.0.0.1:9000",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	f.manifests.register(cmd)
	f.dataPlane.register(flags)
	f.operations.register(flags)
	f.log.register(flags)
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `ADDRESS` at which to accept events")
	f.token.register(flags, "ingress-token", "the bearer `TOKEN` that producers must send")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "accept events over TLS only, with the PEM certificate at `PATH`")
	flags.StringVar(&f.tlsKey, "tls-key", "", "the `PATH` of that certificate's key")
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command, args []string) error {
	log, err := f.log.newLogger(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	initialModel, modelUpdates, err := f.manifests.watchManifests(cmd, args, log)
	if err != nil {
		return err
	}
	options, err := f.dataPlane.buildOptions(log)
	if err != nil {
		return err
	}
	token, err := f.token.readSecret()
	if err != nil {
		return err
	}
	if token != "" {
		options.Guard = bearer.New(token)
	}
	listener, err := f.listenForEvents(cmd.Context(), log)
	if err != nil {
		return err
	}
	defer listener.Close()
	d, err := f.operations.newDispatcherProcess(cmd.Context(), options)
	if err != nil {
		return err
	}
	d.Engine.Apply(initialModel)
	return d.run(cmd.Context(), modelUpdates, listener)
}

func (f *serveFlags) listenForEvents(ctx context.Context, log *slog.Logger) (net.Listener, error) {
	if (f.tlsCert == "") != (f.tlsKey == "") {
		return nil, errors.New("give both --tls-cert and --tls-key")
	}
	listen := net.Listen
	if f.tlsCert != "" {
		config, err := watchCertificate(ctx, log, f.tlsCert, f.tlsKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		listen = func(network, address string) (net.Listener, error) {
			return tls.Listen(network, address, config)
		}
	}
	listener, err := listen("tcp", f.listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return listener, nil
}
