package main

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// runMainVariable makes the test binary run main, so that scripts can use it as backstop.
const runMainVariable = "TEST_RUN_AS_BACKSTOP"

func TestMain(m *testing.M) {
	if os.Getenv(runMainVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

// runCommand runs a command to completion, and returns stdout and stderr combined.
func runCommand(t *testing.T, stdin string, args ...string) (output string, status int) {
	var out outputBuffer
	status = runCommandLine(t.Context(), args, strings.NewReader(stdin), &out, &out)
	return out.String(), status
}

// outputBuffer is a buffer that is safe for concurrent reads and writes.
type outputBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *outputBuffer) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *outputBuffer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// waitForMatch waits until the output matches pattern, and returns the last capture group.
func (o *outputBuffer) waitForMatch(t *testing.T, pattern string) string {
	t.Helper()
	expression := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if match := expression.FindStringSubmatch(o.String()); match != nil {
			return match[len(match)-1]
		}
	}
	t.Fatalf("no %s in:\n%s", pattern, o)
	return ""
}

// startCommand runs a command in a goroutine, and stops it at the end of the test.
func startCommand(t *testing.T, args ...string) (out *outputBuffer, waitForExit func() int) {
	out, exited := &outputBuffer{}, make(chan int, 1)
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
	go func() { exited <- runCommandLine(ctx, args, strings.NewReader(""), out, out) }()
	waitForExit = sync.OnceValue(func() int { return <-exited })
	t.Cleanup(func() {
		stop()
		waitForExit()
	})
	return out, waitForExit
}

func TestFlagsWorkInAnyPositionAndOverrideVariables(t *testing.T) {
	t.Setenv("BACKSTOP_BACKOFF_MAX", "PT1S")
	t.Setenv("BACKSTOP_RETRY", "7")
	for _, args := range [][]string{{"schedule", "--retry", "3"}, {"--retry", "3", "schedule"}} {
		if out, _ := runCommand(t, "", args...); !strings.HasPrefix(out, "retry 3, exponential from 200ms, capped at 1s") {
			t.Errorf("%q:\n%s", args, out)
		}
	}
	t.Setenv("BACKSTOP_RETRY", "many")
	if out, status := runCommand(t, "", "schedule"); status != 1 || !strings.Contains(out, "BACKSTOP_RETRY") {
		t.Errorf("exit %d:\n%s", status, out)
	}
}

func TestErrorOmitsTheValueOfARejectedVariable(t *testing.T) {
	t.Setenv("BACKSTOP_NATS_URL", "nats://user:hunter2@127.0.0.1:1")
	if out, status := runCommand(t, "", "dispatcher"); status != 1 || !strings.Contains(out, "BACKSTOP_NATS_URL") || strings.Contains(out, "hunter2") {
		t.Errorf("exit %d:\n%s", status, out)
	}
}

func TestUsageErrors(t *testing.T) {
	const target = "send http://127.0.0.1:1 "
	for line, expected := range map[string]string{
		"validat":                       "Did you mean this?",
		"validate":                      "give -f PATH",
		"validate --nope":               "See 'backstop validate --help'",
		"validate -f missing.yaml":      "missing.yaml: no such file",
		"validate -f - --resolve a":     "--resolve",
		"validate -f - -o xml":          "--output",
		"schedule --backoff-max 0":      "--backoff-max: must be positive",
		"schedule --retry -1":           "--retry: must be from 0",
		"schedule --backend tape":       "--backend must be one of",
		"schedule -f - --retry 1":       "cannot be combined",
		"schedule -f - --name x":        "no Subscription or Trigger x",
		"send ftp://127.0.0.1":          "absolute http or https URL",
		target + "--mode carrier":       "--mode",
		target + "-e bad_name=1":        "bad_name",
		target + "--data @missing.json": "missing.json",
		"dispatcher":                    "give --backend",
		"controller --backend tape":     "--backend must be one of",
		"webhook --log-level loud":      "--log-level",
		"webhook --kubeconfig missing":  "finding the cluster",
		"sink -o xml":                   "expected text or json",
		"sink --status 200":             "--status",
		"sink --fail-rate 50":           "--fail-rate",
	} {
		if out, status := runCommand(t, "", strings.Fields(line)...); status != 1 || !strings.Contains(out, expected) {
			t.Errorf("%s: exit %d, expected %q in:\n%s", line, status, expected, out)
		}
	}
}
