package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/kube/cluster"
)

// podFlags are what the processes that run on Kubernetes share.
type podFlags struct {
	backend, kubeconfig, status string
	log                         logFlags
}

// configureCommand adds the shared flags to cmd, and sets it to call run.
func (f *podFlags) configureCommand(cmd *cobra.Command, run func(context.Context, *podProcess) error) *cobra.Command {
	flags := cmd.Flags()
	f.log.register(flags)
	flags.StringVar(&f.backend, "backend", "", "the backend's `NAME`: "+formatBackendNames())
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default: kubectl's, else the pod's ServiceAccount)")
	flags.StringVar(&f.status, "status", "127.0.0.1:9091", "the `ADDRESS` of the kubelet's probes and of the status stream that the controller reads")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		p, err := f.startProcess(cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		defer p.status.Close()
		// A signal during start-up is not an error.
		if err := run(cmd.Context(), p); !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
	return cmd
}

// podProcess is the state that the controller, dispatcher and webhook commands share.
type podProcess struct {
	*cluster.Cluster
	// kind is nil in the core.
	kind *apis.Kind
	// handler serves the status address. Initially /healthz succeeds and /readyz fails.
	handler atomic.Pointer[http.Handler]
	status  *http.Server
}

func (f *podFlags) startProcess(logOutput io.Writer) (*podProcess, error) {
	log, err := f.log.newLogger(logOutput)
	if err != nil {
		return nil, err
	}
	p := &podProcess{kind: kinds.ForBackend(f.backend)}
	if p.kind == nil && f.backend != "" {
		return nil, fmt.Errorf("--backend must be one of %s", formatBackendNames())
	}
	klog.SetSlogLogger(log)
	config, err := loadKubeconfig(f.kubeconfig, "").ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	if p.Cluster, err = cluster.New(config, log); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", f.status)
	if err != nil {
		return nil, fmt.Errorf("--status: %w", err)
	}
	p.setStatusHandler(cluster.NewProbeMux(func() bool { return false }))
	server := newHTTPServer(log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.handler.Load()).ServeHTTP(w, r) }))
	go func() { _ = server.Serve(listener) }() // returns at Close; any other failure shows in the liveness probe
	p.status = server
	return p, nil
}

func (p *podProcess) setStatusHandler(h http.Handler) { p.handler.Store(&h) }

func newHTTPServer(log *slog.Logger, h http.Handler) *http.Server {
	return &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug)}
}

// loadKubeconfig uses kubectl's loading rules.
func loadKubeconfig(path, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}
