package kube

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"backstop.dev/conformance/rig"
)

const kubernetesVersion = "1.34.3"

var programNames = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"}

// Programs returns the path of each program of a control plane. It looks in
// KUBEBUILDER_ASSETS, then has micromamba fetch them into the cache, and without
// that looks where setup-envtest has put them and in PATH.
func Programs(ctx context.Context) (map[string]string, error) {
	paths := map[string]string{}
	searchDirectories := func(dirs ...string) bool {
		for _, dir := range dirs {
			for _, name := range programNames {
				if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil && paths[name] == "" {
					paths[name] = path
				}
			}
		}
		return len(paths) == len(programNames)
	}
	if searchDirectories(os.Getenv("KUBEBUILDER_ASSETS")) {
		return paths, nil
	}
	cached, err := rig.Cached("kubernetes-"+kubernetesVersion, func(dir string) error { return fetchControlPlane(ctx, dir) })
	if err == nil && searchDirectories(cached) {
		return paths, nil
	}
	envtest, _ := exec.CommandContext(ctx, "setup-envtest", "use", "--installed-only", "-p", "path").Output() // setup-envtest is optional
	if searchDirectories(strings.TrimSpace(string(envtest))) || searchDirectories(filepath.SplitList(os.Getenv("PATH"))...) {
		return paths, nil
	}
	return nil, fmt.Errorf("the tests need %s, of Kubernetes 1.34 or later: install micromamba, or put them in PATH or KUBEBUILDER_ASSETS: %w", strings.Join(programNames, ", "), err)
}

func fetchControlPlane(ctx context.Context, dir string) error {
	prefix := filepath.Join(dir, "environment")
	if _, err := runCommand(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "etcd")); err != nil {
		return err
	}
	var err error
	for _, name := range programNames {
		err = errors.Join(err, os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)))
	}
	return errors.Join(err, os.RemoveAll(prefix))
}

// runCommand returns cmd's standard output. Its error includes the standard error.
func runCommand(cmd *exec.Cmd) (string, error) {
	text, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, exit.Stderr)
	}
	return string(text), err
}
