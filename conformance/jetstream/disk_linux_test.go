package jetstream_test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"backstop.dev/conformance/load"
	"backstop.dev/conformance/serve"
)

const envSmallDisk = "BACKSTOP_TEST_SMALL_DISK"

// The test runs itself again in a mount namespace of its own, to get a small disk.
func TestAFullDiskGives503AndLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: builds and runs backstop")
	}
	if disk := os.Getenv(envSmallDisk); disk != "" {
		requireNoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=48m"))
		testFullDisk(t, disk)
		return
	}
	t.Parallel()
	binary, err := serve.Binary()
	requireNoError(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=10m")
	child.Env = append(os.Environ(), envSmallDisk+"="+t.TempDir(), "BACKSTOP_BINARY="+binary)
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := child.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		report := t.Skipf
		if os.Getenv("BACKSTOP_TEST_CONTAINERS") == "required" {
			report = t.Fatalf
		}
		report("this system allows no user namespace, so there is no small disk to fill: %v", err)
	} else if err != nil {
		t.Fatalf("%s", output)
	}
}

func testFullDisk(t *testing.T, disk string) {
	filler := filepath.Join(disk, "filler")
	requireNoError(t, os.WriteFile(filler, make([]byte, 16<<20), 0o600))
	f := newFixture(t, failOnce, "--data-dir", filepath.Join(disk, "data"))
	// Jitter makes each retry a write to the disk.
	trigger := f.applyTrigger("t", fields{"retry": 100, "backoffDelay": "PT2S", "backoffJitter": 10})
	accepted := f.fillStorage("the disk is full")

	// Something else now takes the rest, while retries are still to be stored.
	rest := filepath.Join(disk, "rest")
	if err := os.WriteFile(rest, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	p := f.newPoster(load.Shape{Bytes: 100})
	f.assertRefused(p)
	f.waitForAttempts(subscriber, 1, accepted...)
	time.Sleep(3 * time.Second)
	f.assertRefused(p)

	requireNoError(t, errors.Join(os.Remove(filler), os.Remove(rest)))
	f.waitForDelivery(accepted)
	requireNoError(t, f.WaitReady(f.newTimeoutContext(), trigger))
	for deadline := time.Now().Add(testTimeout); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if events, status := f.postEvents(p, 1); status == http.StatusAccepted {
			f.waitForDelivery(events)
			return
		}
	}
	t.Fatal("events are still refused")
}
