package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/kube/tunnel"
)

func init() { registerFinder(addKubernetesFinderFlags) }

func addKubernetesFinderFlags(flags *pflag.FlagSet) dispatcherFinder {
	useCluster := flags.BoolP("kube", "k", false, "call the dispatchers of the cluster that kubectl would use")
	path := flags.String("kubeconfig", "", "call the dispatchers of the cluster in this kubeconfig `FILE`")
	contextName := flags.String("context", "", "call the dispatchers of the cluster with this context `NAME`")
	namespace := flags.String("system-namespace", "knative-eventing", "the `NAMESPACE` in which a cluster's dispatchers run")
	return func(ctx context.Context) ([]*admin.Client, error) {
		if !*useCluster && *path == "" && *contextName == "" {
			return nil, nil
		}
		if flags.Changed("admin") {
			return nil, errors.New("give either --admin or a cluster")
		}
		config, err := loadKubeconfig(*path, *contextName).ClientConfig()
		if err != nil {
			return nil, fmt.Errorf("finding the cluster: %w", err)
		}
		return tunnel.NewAdminClients(ctx, config, *namespace)
	}
}
