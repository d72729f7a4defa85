// Package serve runs the real `backstop serve` for the conformance suite, the
// benchmarks and the fault runs.
package serve

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// EnvBinary names the variable that holds the path of the backstop to run.
const EnvBinary = "BACKSTOP_BINARY"

// Binary returns the path in EnvBinary. Without one, it builds bin/backstop in
// the workspace, once for this process.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(EnvBinary); path != "" {
		return filepath.Abs(path)
	}
	workspace, err := exec.Command("go", "env", "GOWORK").Output()
	if err != nil {
		return "", fmt.Errorf("finding the workspace: %w; set %s", err, EnvBinary)
	}
	root := filepath.Dir(strings.TrimSpace(string(workspace)))
	path := filepath.Join(root, "bin", "backstop")
	build := exec.Command("go", "build", "-o", path, "./cmd/backstop")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building backstop: %w\n%s", err, output)
	}
	return path, nil
})
