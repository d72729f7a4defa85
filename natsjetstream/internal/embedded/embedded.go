// Package embedded runs a NATS server inside this process. It opens no port.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"backstop.dev/shared/wake"
)

const (
	maxPayload = 32 << 20
	// diskReserve is left free for the retries and acks of accepted events.
	diskReserve = 256 << 20
	// consumerFlushDelay is how long after a change the server stores a consumer's state.
	consumerFlushDelay = 100 * time.Millisecond
	startTimeout       = 10 * time.Second
)

// Options configure a Server.
type Options struct {
	DataDir string
	// SyncAlways syncs each write before it is acknowledged. Otherwise the server syncs once a second.
	SyncAlways bool
	Logger     *slog.Logger
}

// Server is a NATS server that holds the lock on its data directory.
type Server struct {
	Options
	lockFile       *os.File
	server         atomic.Pointer[server.Server]
	stopSupervisor context.CancelFunc
	supervisor     sync.WaitGroup
}

// HasStore reports whether a server has stored anything in dataDir.
func HasStore(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, server.JetStreamStoreDir))
	return dataDir != "" && err == nil
}

// Start locks the data directory and starts a server on it.
func Start(o Options) (*Server, error) {
	if o.DataDir == "" {
		return nil, errors.New("no NATS server is configured: set --nats-url, or url in the ConfigMap config-nats")
	}
	if err := os.MkdirAll(o.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the data directory: %w", err)
	}
	lockFile, err := LockDataDir(o.DataDir)
	if err != nil {
		return nil, err
	}
	s := &Server{Options: o, lockFile: lockFile}
	if err := s.start(); err != nil {
		lockFile.Close()
		return nil, err
	}
	var ctx context.Context
	ctx, s.stopSupervisor = context.WithCancel(context.Background())
	s.supervisor.Go(func() { s.supervise(ctx) })
	return s, nil
}

// LockDataDir returns a file that locks dataDir until it is closed.
func LockDataDir(dataDir string) (*os.File, error) {
	lockFile, err := os.OpenFile(filepath.Join(dataDir, "jetstream.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err == nil {
		err = syscall.Flock(int(lockFile.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if err == nil {
		return lockFile, nil
	}
	lockFile.Close() // safe on nil
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another process is using the data directory %s: give this one its own --data-dir, or share a server with --nats-url", dataDir)
	}
	return nil, fmt.Errorf("locking the data directory: %w", err)
}

func (s *Server) start() error {
	options := &server.Options{
		ServerName: "backstop", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: s.DataDir, SyncAlways: s.SyncAlways,
		// The default is a share of the space that is free at start, which a restart
		// on a fuller disk would find exceeded. CheckFreeSpace guards the disk instead.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: -1,
		MaxPayload: maxPayload, MaxPending: 1 << 30, WriteDeadline: time.Minute,
	}
	if !s.SyncAlways {
		options.SyncInterval = time.Second
	}
	natsServer, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("configuring the embedded NATS server: %w", err)
	}
	logger := &serverLogger{Logger: s.Logger}
	natsServer.SetLogger(logger, false, false)
	natsServer.Start()
	if fatal := logger.fatalMessage.Load(); fatal != nil || !natsServer.ReadyForConnections(startTimeout) {
		natsServer.Shutdown()
		if fatal != nil {
			return fmt.Errorf("the embedded NATS server did not start: %s", *fatal)
		}
		return fmt.Errorf("the embedded NATS server did not start within %v", startTimeout)
	}
	s.server.Store(natsServer)
	return nil
}

// InProcessConn implements nats.InProcessConnProvider.
func (s *Server) InProcessConn() (net.Conn, error) { return s.server.Load().InProcessConn() }

// supervise restarts the server after a failed write, as when another process
// fills the disk: JetStream does not recover from that by itself.
func (s *Server) supervise(ctx context.Context) {
	for wake.Sleep(ctx, 2*time.Second) {
		// The health check also reports other errors while a stream is being created.
		natsServer := s.server.Load()
		isHealthy := natsServer.Running() && natsServer.JetStreamEnabled() && !strings.Contains(natsServer.Healthz(nil).Error, "write error")
		if isHealthy || s.CheckFreeSpace() != nil {
			continue
		}
		s.Logger.Warn("restarting the embedded NATS server after a storage error")
		s.shutDown()
		if err := s.start(); err != nil {
			s.Logger.Error("cannot restart the embedded NATS server", "error", err)
		}
	}
}

// CheckFreeSpace fails shortly before the disk is full.
func (s *Server) CheckFreeSpace() error {
	var fs syscall.Statfs_t
	if err := syscall.Fstatfs(int(s.lockFile.Fd()), &fs); err != nil {
		return fmt.Errorf("reading the free space of %s: %w", s.DataDir, err)
	}
	blockSize := uint64(fs.Bsize)
	if freeBytes := fs.Bavail * blockSize; freeBytes < min(diskReserve, fs.Blocks*blockSize/4) {
		return fmt.Errorf("the disk is full: %d MiB are left for the data directory", freeBytes>>20)
	}
	return nil
}

func (s *Server) shutDown() {
	s.server.Load().Shutdown()
	s.server.Load().WaitForShutdown()
}

// Close stops the server and unlocks the data directory.
func (s *Server) Close() {
	s.stopSupervisor()
	s.supervisor.Wait()
	// A consumer that is stopped while it stores its state can drop the last acks.
	time.Sleep(2 * consumerFlushDelay)
	s.shutDown()
	s.lockFile.Close()
}
