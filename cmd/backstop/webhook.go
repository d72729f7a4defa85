package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/spf13/cobra"

	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/webhook"
)

func init() { registerCommand(newWebhookCommand) }

type webhookFlags struct {
	pod    podFlags
	listen string
}

func newWebhookCommand() *cobra.Command {
	var f webhookFlags
	cmd := f.pod.configureCommand(&cobra.Command{
		Use:   "webhook [--backend NAME]",
		Short: "On Kubernetes: default and validate a backend's resources, or with no --backend the core's",
	}, f.run)
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8443", "the `ADDRESS` at which to serve admission requests")
	return cmd
}

func (f *webhookFlags) run(ctx context.Context, p *podProcess) error {
	settings, err := cluster.WatchSettings(ctx, p.Cluster, kinds)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	certificate := &webhook.CertificateManager{Cluster: p.Cluster, Part: cmp.Or(f.pod.backend, cluster.Core)}
	go certificate.Run(ctx)
	server := newHTTPServer(p.Log, (&webhook.Admitter{Namespace: p.Namespace, Settings: settings.Snapshot}).Handler())
	server.TLSConfig = certificate.NewTLSConfig()
	serveErrors := make(chan error, 1)
	go func() { serveErrors <- server.ServeTLS(listener, "", "") }()
	p.setStatusHandler(cluster.NewProbeMux(certificate.IsReady))
	select {
	case err := <-serveErrors:
		return err
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return server.Shutdown(shutdownCtx)
}
