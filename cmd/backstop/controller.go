package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"backstop.dev/shared/kube/cluster"
	"backstop.dev/shared/kube/controller"
	"backstop.dev/shared/kube/resolver"
)

func init() { registerCommand(newControllerCommand) }

type controllerFlags struct {
	pod       podFlags
	dataPlane dataPlaneFlags
}

func newControllerCommand() *cobra.Command {
	var f controllerFlags
	cmd := f.pod.configureCommand(&cobra.Command{
		Use:   "controller [--backend NAME]",
		Short: "On Kubernetes: reconcile a backend's resources, or with no --backend the core's",
	}, f.run)
	// The controller uses a backend only to delete storage, and reads server addresses from
	// the operator's ConfigMaps, so the data plane's flags are not exposed.
	unused := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.dataPlane.register(unused)
	disableServerFlags(unused)
	return cmd
}

func (f *controllerFlags) run(ctx context.Context, p *podProcess) error {
	onStarted := func() { p.setStatusHandler(cluster.NewProbeMux(func() bool { return true })) }
	if p.kind == nil {
		resources, err := resolver.WatchResources(ctx, p.Cluster, kinds)
		if err != nil {
			return err
		}
		return controller.RunCore(ctx, resources, onStarted)
	}
	storage, err := f.dataPlane.makeBackends[p.kind.Backend](p.Log)
	if err != nil {
		return err
	}
	backendResolver, err := resolver.WatchBackend(ctx, p.Cluster, kinds, p.kind)
	if err != nil {
		return err
	}
	return errors.Join(controller.RunBackend(ctx, backendResolver, storage, onStarted), storage.Close(context.WithoutCancel(ctx)))
}
