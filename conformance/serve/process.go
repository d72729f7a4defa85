package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"backstop.dev/conformance/rig"
)

// envCoverage names the directory to which an instrumented program writes its counters.
const envCoverage = "GOCOVERDIR"

// Process is a child process whose output goes to a file.
type Process struct {
	cmd *exec.Cmd
	// exited is closed once exitErr is set.
	exited  chan struct{}
	exitErr error
}

// StartProcess starts cmd and appends its output to the file at log.
func StartProcess(log string, cmd *exec.Cmd) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = output, output, &syscall.SysProcAttr{}
	for _, name := range []string{envCoverage, "GORACE"} { // A process with its own cmd.Env needs these too.
		if value := os.Getenv(name); value != "" {
			p.cmd.Env = append(p.cmd.Environ(), name+"="+value)
		}
	}
	rig.DieWithParent(p.cmd.SysProcAttr)
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	go func() {
		p.exitErr = errors.Join(p.cmd.Wait(), output.Close())
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(s syscall.Signal) error { return p.cmd.Process.Signal(s) }

// Check returns an error once the process has exited.
func (p *Process) Check() error {
	select {
	case <-p.exited:
		return fmt.Errorf("process %d has exited: %s", p.PID(), p.cmd.ProcessState)
	default:
		return nil
	}
}

// Stop sends SIGTERM, and fails unless the process then exits with status 0.
// If ctx ends first, SIGQUIT makes the process log its goroutine stacks.
func (p *Process) Stop(ctx context.Context) error {
	if err := errors.Join(p.Check(), p.Signal(syscall.SIGTERM)); err != nil {
		return err
	}
	select {
	case <-p.exited:
		return p.exitErr
	case <-ctx.Done():
		return errors.Join(fmt.Errorf("process %d did not exit after SIGTERM: %w", p.PID(), ctx.Err()), p.terminate(syscall.SIGQUIT))
	}
}

// Kill is kill -9. It fails if the process had already exited.
func (p *Process) Kill() error { return p.terminate(syscall.SIGKILL) }

// Close terminates the process. A killed process writes no coverage counters, so
// if GOCOVERDIR is set, Close first sends SIGTERM and waits for up to 30 s.
func (p *Process) Close() error {
	if os.Getenv(envCoverage) != "" && p.Check() == nil && p.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.exited:
			return nil
		case <-time.After(30 * time.Second):
		}
	}
	return p.Kill()
}

func (p *Process) terminate(s syscall.Signal) error {
	if err := p.Check(); err != nil {
		return err
	}
	err := p.Signal(s)
	<-p.exited
	return err
}

// Await polls check until it returns nil. It fails when the process exits, or
// with check's last error when ctx ends.
func (p *Process) Await(ctx context.Context, check func() error) error {
	var lastErr error
	for interval := 5 * time.Millisecond; ; interval = min(2*interval, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		select {
		case <-p.exited:
			return p.Check()
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), lastErr)
		case <-time.After(interval):
		}
	}
}
