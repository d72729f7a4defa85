package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"backstop.dev/shared/wake"
)

const certificatePollPeriod = time.Second

// watchCertificate returns a TLS configuration that serves the key pair in certFile and
// keyFile. It reloads them until ctx ends, so that renewal needs no restart.
func watchCertificate(ctx context.Context, log *slog.Logger, certFile, keyFile string) (*tls.Config, error) {
	initial, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(&initial)
	go func() {
		var lastErr error
		for wake.Sleep(ctx, certificatePollPeriod) {
			pair, err := tls.LoadX509KeyPair(certFile, keyFile)
			switch {
			case err == nil && !slices.EqualFunc(pair.Certificate, current.Load().Certificate, bytes.Equal):
				current.Store(&pair)
				log.Info("certificate reloaded", "file", certFile)
			case err != nil && fmt.Sprint(err) != fmt.Sprint(lastErr):
				log.Warn("cannot reload the certificate; keeping the previous one", "error", err)
			}
			lastErr = err
		}
	}()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }}, nil
}
