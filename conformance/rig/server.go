package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

const startTimeout = 3 * time.Minute

// Spec describes a server. A container uses the host network and mounts Dir at the
// same path, so a container and a process take the same configuration.
type Spec struct {
	Name string
	// Dir holds configuration and data. It is absolute, and Close deletes it.
	Dir string
	// Addresses are the loopback host:ports on which the server listens.
	Addresses []string
	// Args follow the command.
	Args []string
	// Command returns the program, as a process, and its first arguments.
	Command func(ctx context.Context) ([]string, error)
	// ContainerCommand is the same inside Image.
	ContainerCommand []string
	Image            Image
	// Ready, if set, is polled after every address accepts connections.
	Ready func(ctx context.Context) error
	// Detached lets the server outlive this process. See Server.RecordDetached.
	Detached bool
}

// runner is a container or a process.
type runner interface {
	start(ctx context.Context) error
	sendSignal(ctx context.Context, s syscall.Signal) error
	// getPID returns zero if the server is not running.
	getPID(ctx context.Context) int
	readLogs(ctx context.Context) string
	remove(ctx context.Context) error
}

// Server is a running server, which keeps its addresses and data through
// restarts. Its methods are not for concurrent use.
type Server struct {
	Spec
	runner runner
}

// Run starts a server and waits until it is ready. On failure it deletes Dir.
func Run(ctx context.Context, spec Spec) (*Server, error) {
	s := &Server{Spec: spec}
	err := s.create(ctx)
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) create(ctx context.Context) error {
	for _, address := range s.Addresses {
		if err := CheckLoopback(address); err != nil {
			return err
		}
		if err := checkAddressFree(address); err != nil {
			return err
		}
	}
	engine, err := getDockerClient()
	if err != nil {
		return err
	}
	if engine != nil {
		s.runner, err = newContainer(ctx, engine, s.Spec)
	} else {
		s.runner, err = newProcess(ctx, s.Spec)
	}
	return err
}

// Start starts a stopped server again and waits until it is ready.
func (s *Server) Start(ctx context.Context) error {
	if err := s.runner.start(ctx); err != nil {
		return fmt.Errorf("starting %s: %w", s.Name, err)
	}
	var lastErr error
	err := waitUntil(ctx, func(ctx context.Context) bool {
		lastErr = s.checkReady(ctx)
		return lastErr == nil || s.runner.getPID(ctx) == 0
	})
	if lastErr != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", s.Name, errors.Join(lastErr, err), s.Logs())
	}
	return nil
}

func (s *Server) checkReady(ctx context.Context) error {
	for _, address := range s.Addresses {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		_ = conn.Close()
	}
	if s.Ready == nil {
		return nil
	}
	return s.Ready(ctx)
}

// Stop shuts the server down cleanly and waits for it to exit.
func (s *Server) Stop(ctx context.Context) error { return s.signalAndWait(ctx, syscall.SIGTERM) }

// Kill sends SIGKILL and waits for the server to exit.
func (s *Server) Kill(ctx context.Context) error { return s.signalAndWait(ctx, syscall.SIGKILL) }

// Signal sends a signal, such as SIGSTOP to make the server hang.
func (s *Server) Signal(ctx context.Context, signal syscall.Signal) error {
	return s.runner.sendSignal(ctx, signal)
}

func (s *Server) signalAndWait(ctx context.Context, signal syscall.Signal) error {
	if s.runner.getPID(ctx) == 0 {
		return ctx.Err()
	}
	if err := s.runner.sendSignal(ctx, signal); err != nil {
		return fmt.Errorf("stopping %s: %w", s.Name, err)
	}
	return waitUntil(ctx, func(ctx context.Context) bool { return s.runner.getPID(ctx) == 0 && ctx.Err() == nil })
}

// PID returns the server's process ID on this machine, or zero if it is down.
func (s *Server) PID() int { return s.runner.getPID(context.Background()) }

// Logs returns the end of the server's output.
func (s *Server) Logs() string {
	text := s.runner.readLogs(context.Background())
	return text[max(0, len(text)-8<<10):]
}

// Close kills the server and deletes its container and data.
func (s *Server) Close() error {
	var err error
	if s.runner != nil {
		ctx := context.Background()
		err = errors.Join(s.Kill(ctx), s.runner.remove(ctx))
	}
	return errors.Join(err, os.RemoveAll(s.Dir))
}

// waitUntil polls done until it returns true, ctx is done or startTimeout elapses.
func waitUntil(ctx context.Context, done func(context.Context) bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !done(ctx) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}
