package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"backstop.dev/conformance/rig"
)

const (
	eventingModule = "knative.dev/eventing"
	pkgModule      = "knative.dev/pkg"
)

// replacements are the go.work directives for Knative's programs. They get the
// OpenTelemetry SDK that pkgModule requires: with this workspace's newer one, its
// resource.Default panics on conflicting schema URLs. Backstop does not link that package.
const replacements = `replace (
	knative.dev/pkg => ./pkg
	go.opentelemetry.io/otel/sdk => go.opentelemetry.io/otel/sdk v1.44.0
	go.opentelemetry.io/otel/sdk/metric => go.opentelemetry.io/otel/sdk/metric v1.44.0
)
`

// listenAddressPatches rewrite the listen addresses in pkgModule. Nothing calls the
// probe and profiling servers, whose fixed ports may be in use, so they bind port 0.
var listenAddressPatches = []struct{ file, original, loopback string }{
	{"webhook/webhook.go", `":", wh.Options.Port`, `"127.0.0.1:", wh.Options.Port`},
	{"injection/health_check.go", `":" + strconv.Itoa(port)`, `"127.0.0.1:" + strconv.Itoa(0)`},
	{"observability/runtime/pprof.go", `":" + port`, `"127.0.0.1:0"`},
}

// Knative is the stock Knative Eventing that this module requires.
type Knative struct {
	// Source holds its manifests, and Programs its controller and webhook.
	Source, Programs string
}

// BuildKnative builds the programs once, into the cache. They differ from the
// stock ones only in where they listen, for which they have no setting.
func BuildKnative(ctx context.Context) (k Knative, err error) {
	version, source, err := downloadModule(ctx, eventingModule)
	if err != nil {
		return k, err
	}
	programs, err := rig.Cached("knative-eventing-loopback-"+version, func(dir string) error {
		fmt.Fprintln(os.Stderr, "rig: building Knative Eventing", version)
		buildDirectory := filepath.Join(dir, "build")
		defer os.RemoveAll(buildDirectory)
		workspace, err := createLoopbackWorkspace(ctx, buildDirectory)
		for _, name := range []string{"controller", "webhook"} {
			if err == nil {
				build := exec.CommandContext(ctx, "nice", "go", "build", "-o", filepath.Join(dir, name), eventingModule+"/cmd/"+name)
				build.Env = append(os.Environ(), "GOWORK="+workspace)
				_, err = runCommand(build)
			}
		}
		return err
	})
	return Knative{Source: source, Programs: programs}, err
}

// downloadModule returns the version of the module at path that the workspace
// selects, and its directory. Unlike go list, go mod download also works when the
// module is not in the module cache.
func downloadModule(ctx context.Context, path string) (version, dir string, err error) {
	text, err := runCommand(exec.CommandContext(ctx, "go", "mod", "download", "-json", path))
	if err != nil {
		return "", "", fmt.Errorf("downloading %s: %w%s", path, err, text)
	}
	var module struct{ Version, Dir string }
	err = json.Unmarshal([]byte(text), &module)
	return module.Version, module.Dir, err
}

// createLoopbackWorkspace creates in dir a copy of this workspace in which Knative's
// programs listen on loopback only. It returns the path of its go.work.
func createLoopbackWorkspace(ctx context.Context, dir string) (string, error) {
	_, original, err1 := downloadModule(ctx, pkgModule)
	workspacePath, err2 := runCommand(exec.CommandContext(ctx, "go", "env", "GOWORK"))
	modules, err3 := runCommand(exec.CommandContext(ctx, "go", "list", "-m", "-f", `use {{printf "%q" .Dir}}`))
	if err := errors.Join(err1, err2, err3); err != nil {
		return "", err
	}
	workspacePath = strings.TrimSpace(workspacePath)
	work, err1 := os.ReadFile(workspacePath)
	sums, err2 := os.ReadFile(workspacePath + ".sum")
	if err := errors.Join(err1, err2, os.CopyFS(filepath.Join(dir, "pkg"), os.DirFS(original))); err != nil {
		return "", err
	}
	for _, l := range listenAddressPatches {
		if err := replaceInFile(filepath.Join(dir, "pkg", l.file), l.original, l.loopback); err != nil {
			return "", err
		}
	}
	goVersion, _, _ := strings.Cut(string(work), "use")
	path := filepath.Join(dir, "go.work")
	return path, errors.Join(
		os.WriteFile(path, []byte(goVersion+modules+replacements), 0o600),
		os.WriteFile(path+".sum", sums, 0o600),
	)
}

// replaceInFile replaces the first occurrence of old, which must exist.
func replaceInFile(path, old, replacement string) error {
	text, err := os.ReadFile(path)
	before, after, found := strings.Cut(string(text), old)
	if !found {
		return errors.Join(fmt.Errorf("%s does not contain %q", path, old), err)
	}
	return os.WriteFile(path, []byte(before+replacement+after), 0o600)
}
