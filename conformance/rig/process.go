package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

type processRunner struct {
	argv     []string
	dir      string
	detached bool
	process  *os.Process
	exited   chan struct{}
}

func newProcess(ctx context.Context, spec Spec) (runner, error) {
	command, err := spec.Command(ctx)
	if err != nil {
		return nil, err
	}
	return &processRunner{argv: slices.Concat(command, spec.Args), dir: spec.Dir, detached: spec.Detached}, nil
}

func (p *processRunner) getLogPath() string { return filepath.Join(p.dir, "output.log") }

func (p *processRunner) start(context.Context) error {
	log, err := os.OpenFile(p.getLogPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: p.detached}
	if !p.detached {
		DieWithParent(cmd.SysProcAttr)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.process, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return nil
}

func (p *processRunner) sendSignal(_ context.Context, s syscall.Signal) error {
	return p.process.Signal(s)
}

func (p *processRunner) getPID(context.Context) int {
	if p.process == nil {
		return 0
	}
	select {
	case <-p.exited:
		return 0
	default:
		return p.process.Pid
	}
}

func (p *processRunner) readLogs(context.Context) string {
	text, _ := os.ReadFile(p.getLogPath())
	return string(text)
}

func (p *processRunner) remove(context.Context) error { return nil }
