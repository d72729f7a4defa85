// Package rig runs real servers for tests, on loopback only: in containers
// if a Docker engine is available, and otherwise as local processes.
package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// The environment variables that configure the rig.
const (
	// EnvContainers is "required" to fail without Docker, or "off" to use
	// processes although it is there.
	EnvContainers = "BACKSTOP_TEST_CONTAINERS"
	// EnvPull is "true" to let Docker pull official images. Otherwise one is
	// used only if Docker already has it, and tests stay off the network.
	EnvPull = "BACKSTOP_TEST_PULL"
	// EnvCache names the directory for what the rig builds and fetches.
	EnvCache = "BACKSTOP_TEST_CACHE"
)

// Cached returns the cache directory called name. The first caller, in any process,
// creates it: fill receives an empty directory, which is renamed to the returned path
// if fill succeeds.
func Cached(name string, fill func(dir string) error) (string, error) {
	dir, err := getCachePath(name)
	if err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return "", err
	}
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("creating cache entry %s: %w", name, err)
	}
	return dir, os.Rename(partial, dir)
}

func getCachePath(name string) (string, error) {
	root := os.Getenv(EnvCache)
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set %s", err, EnvCache)
		}
		root = filepath.Join(user, "backstop-test")
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return "", err
	}
	return filepath.Join(root, name), os.MkdirAll(root, 0o755)
}

// FetchServers fills the cache with NATS and Kafka, which the first test to start
// one would otherwise do within its own timeout.
func FetchServers(ctx context.Context) error {
	_, natsErr := buildNATSServer(ctx)
	_, kafkaErr := fetchKafkaLibraries(ctx)
	return errors.Join(natsErr, kafkaErr)
}

var allocatedAddresses sync.Map

// FreeAddress returns a loopback host:port that nothing listens on. The port
// lies below the kernel's ephemeral range, so no client takes it while its
// server is down.
func FreeAddress() (address string, err error) {
	for range 1000 {
		address = fmt.Sprintf("127.0.0.1:%d", 20000+rand.IntN(12000))
		if _, taken := allocatedAddresses.LoadOrStore(address, true); !taken {
			if err = checkAddressFree(address); err == nil {
				return address, nil
			}
		}
	}
	return "", fmt.Errorf("no free port on loopback: %w", err)
}

func checkAddressFree(address string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return l.Close()
}

// CheckLoopback returns an error unless the host of address is a loopback IP address.
// It resolves no host name.
func CheckLoopback(address string) error {
	if a, err := netip.ParseAddrPort(address); err != nil || !a.Addr().IsLoopback() {
		return fmt.Errorf("refusing %q: tests connect only to loopback addresses", address)
	}
	return nil
}

func printStatus(format string, args ...any) { fmt.Fprintf(os.Stderr, "rig: "+format+"\n", args...) }
