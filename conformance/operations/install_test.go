package operations

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"backstop.dev/conformance/rig"
)

func withDirectory(dir string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = dir
	return cmd
}

func TestTheArchiveRunsTheExample(t *testing.T) {
	findTool(t, "kubectl")
	dist, name := t.TempDir(), fmt.Sprintf("backstop_v1.2.3_%s_%s", runtime.GOOS, runtime.GOARCH)
	runCommand(t, withDirectory(repositoryRoot, exec.Command("make", "dist", "DIST="+dist, "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)))
	if verified := runCommand(t, withDirectory(dist, exec.Command("shasum", "-a", "256", "-c", "checksums.txt"))); !strings.Contains(verified, name+".tar.gz: OK") {
		t.Errorf("checksums:\n%s", verified)
	}
	runCommand(t, withDirectory(dist, exec.Command("tar", "-xzf", name+".tar.gz")))
	unpacked := filepath.Join(dist, name)
	if version := runCommand(t, exec.Command(filepath.Join(unpacked, "backstop"), "version")); !strings.HasPrefix(version, "backstop v1.2.3 ") {
		t.Errorf("the version is %s", version)
	}
	for _, part := range []string{"core", "inmemory", "natsjetstream", "kafka"} {
		if !strings.Contains(readFile(t, filepath.Join(unpacked, "manifests", part+".yaml")), "kind: Deployment") {
			t.Errorf("the manifests of %s deploy nothing", part)
		}
	}
	runExample(t, unpacked, unpacked)
}

// A clone has what is committed, so this does not see edits that are not.
func TestMakeInstallFromACloneRunsTheExample(t *testing.T) {
	origin, err := filepath.Abs(repositoryRoot)
	requireNoError(t, err)
	clone, prefix := t.TempDir(), t.TempDir()
	runCommand(t, exec.Command(findTool(t, "git"), "clone", "--quiet", "file://"+origin, clone))
	runCommand(t, withDirectory(clone, exec.Command("make", "install", "PREFIX="+prefix)))
	requireNoError(t, os.RemoveAll(filepath.Join(clone, "bin")))
	runExample(t, clone, filepath.Join(prefix, "bin"))
}

// runExample runs the README's first shell block that serves, on free ports, and
// waits for its sink to accept an event.
func runExample(t *testing.T, dir, bin string) {
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readFile(t, filepath.Join(dir, "README.md")), -1) {
		if script == "" && strings.Contains(block[1], "backstop serve") {
			script = block[1]
		}
	}
	if script == "" {
		t.Fatal("the README has no sh block that runs backstop serve")
	}
	var addresses [3]string
	for i := range addresses {
		var err error
		addresses[i], err = rig.FreeAddress()
		requireNoError(t, err)
	}
	ports := strings.NewReplacer("127.0.0.1:8080", addresses[0], "127.0.0.1:8081", addresses[1], "127.0.0.1:9090", addresses[2])
	// The manifests name the sink's port too. dir is the test's own copy.
	requireNoError(t, filepath.WalkDir(filepath.Join(dir, "examples"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		return os.WriteFile(path, []byte(ports.Replace(readFile(t, path))), 0o600)
	}))
	script = strings.NewReplacer(
		"backstop serve", "backstop serve --listen "+addresses[0], "backstop sink", "backstop sink --listen "+addresses[2],
		// Unlike a user at a terminal, the script must wait for the dispatcher to start.
		"backstop send", "until backstop get 2>&1 | grep -q active; do sleep 0.1; done; backstop send",
	).Replace(ports.Replace(script))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	requireNoError(t, err)
	defer log.Close()
	shell := withDirectory(dir, exec.CommandContext(ctx, "bash", "-ec", script))
	shell.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "BACKSTOP_ADMIN="+addresses[1])
	shell.Stdout, shell.Stderr, shell.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	requireNoError(t, shell.Start())
	// The shell's process group contains its background processes.
	defer func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }()
	err = shell.Wait()
	delivered := regexp.MustCompile(`"delivered": [1-9]`)
	for ; err == nil; time.Sleep(100 * time.Millisecond) {
		var status []byte
		if status, err = exec.CommandContext(ctx, filepath.Join(bin, "backstop"), "get", "-o", "json", "--admin", addresses[1]).Output(); delivered.Match(status) {
			return
		}
	}
	t.Fatalf("%v\n%s\n%s", err, script, readFile(t, log.Name()))
}
