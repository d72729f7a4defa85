package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"backstop.dev/shared/kube/modelsync"
	"backstop.dev/shared/kube/resolver"
)

func init() { registerCommand(newDispatcherCommand) }

type dispatcherFlags struct {
	pod        podFlags
	dataPlane  dataPlaneFlags
	operations operationsFlags

	listen, listenTLS, metrics, serviceProxy string
}

func newDispatcherCommand() *cobra.Command {
	var f dispatcherFlags
	cmd := f.pod.configureCommand(&cobra.Command{
		Use:   "dispatcher --backend NAME",
		Short: "On Kubernetes: accept events and deliver them, as a backend's resources specify",
		PreRunE: func(*cobra.Command, []string) error {
			if f.pod.backend == "" {
				return fmt.Errorf("give --backend: one of %s", formatBackendNames())
			}
			return nil
		},
	}, f.run)
	flags := cmd.Flags()
	f.dataPlane.register(flags)
	f.operations.register(flags)
	disableServerFlags(flags)
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8080", "the `ADDRESS` at which to accept events")
	flags.StringVar(&f.listenTLS, "listen-tls", "127.0.0.1:8443", "the `ADDRESS` at which to accept events under transport-encryption")
	flags.StringVar(&f.metrics, "metrics", "127.0.0.1:9090", "the `ADDRESS` of metrics, without the admin API")
	flags.StringVar(&f.serviceProxy, "service-proxy", "", "the `ADDRESS` of an HTTP CONNECT proxy to the cluster's Services, for a process outside its network")
	return cmd
}

// disableServerFlags rejects the flags that select a server. A pod must not store events
// in its own file system, or on a server that its controller cannot find in the
// ConfigMaps.
func disableServerFlags(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "data-dir" {
			_ = flag.Value.Set("") // it is a string
		}
		if slices.Contains([]string{"data-dir", "no-sync", "nats-url", "nats-creds", "nats-ca", "nats-cert", "nats-key", "kafka-brokers"}, flag.Name) {
			flag.Value, flag.Hidden = disabledFlag{flag.Value}, true
		}
	})
}

type disabledFlag struct{ pflag.Value }

func (disabledFlag) Set(string) error {
	return errors.New("on Kubernetes, servers are named in the operator's ConfigMaps")
}

func (f *dispatcherFlags) run(ctx context.Context, p *podProcess) error {
	options, err := f.dataPlane.buildOptions(p.Log, p.kind.Backend)
	if err != nil {
		return err
	}
	if f.serviceProxy != "" {
		options.Engine.Sender.Dial = modelsync.NewServiceProxyDialer(f.serviceProxy)
	}
	backendResolver, err := resolver.WatchBackend(ctx, p.Cluster, kinds, p.kind)
	if err != nil {
		return err
	}
	listeners := map[string]net.Listener{}
	for flag, address := range map[string]string{"listen": f.listen, "listen-tls": f.listenTLS, "metrics": f.metrics} {
		if listeners[flag], err = net.Listen("tcp", address); err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
		defer listeners[flag].Close()
	}
	syncer := modelsync.New(ctx, backendResolver, &options)
	d, err := f.operations.newDispatcherProcess(ctx, options)
	if err != nil {
		return err
	}
	d.probes = listeners["metrics"]
	p.setStatusHandler(syncer.Handler())
	go syncer.Run(ctx, d.Engine)
	return d.run(ctx, nil, listeners["listen"], tls.NewListener(listeners["listen-tls"], syncer.NewServerTLSConfig(ctx)))
}
