// Command testtools fetches and builds what the tests run. It needs no root, and
// writes only to the rig's cache, to the caches of Go, Maven and micromamba, and
// to its output directory, which gets the programs that PATH lacks.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/rig/kube"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: testtools OUTPUT_DIRECTORY")
		os.Exit(2)
	}
	if err := fetchAll(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintf(os.Stderr, "testtools: the tests cannot run yet (make test-short needs only Go):\n%v\n", err)
		os.Exit(1)
	}
}

// fetchAll continues after an error, so that one run reports everything that is missing.
func fetchAll(ctx context.Context, outputDirectory string) error {
	if err := os.MkdirAll(outputDirectory, 0o755); err != nil {
		return err
	}
	var errs []error
	for _, p := range programs {
		errs = append(errs, p.install(ctx, outputDirectory))
	}
	errs = append(errs, rig.FetchServers(ctx), installControlPlane(ctx, outputDirectory))
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// This build takes minutes, so it waits until nothing else is missing.
	_, err := kube.BuildKnative(ctx)
	return err
}

func installControlPlane(ctx context.Context, outputDirectory string) error {
	paths, err := kube.Programs(ctx)
	if err != nil || isInstalled("kubectl") {
		return err
	}
	return writeLauncher(outputDirectory, "kubectl", paths["kubectl"])
}
