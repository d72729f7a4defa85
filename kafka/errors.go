package kafka

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// errorLifetime exceeds the delay between two attempts of any background task.
const errorLifetime = time.Second

// errorReporter collects the errors of a log's background tasks. Its methods ignore
// nil and cancellations.
type errorReporter struct {
	logger *slog.Logger

	mu            sync.Mutex
	lastError     error
	lastErrorTime time.Time
	lastWarnings  sync.Map // the time at which each message was logged
}

func (r *errorReporter) recordError(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.lastError, r.lastErrorTime = err, time.Now()
	}
}

func (r *errorReporter) getRecentError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.lastErrorTime) > errorLifetime {
		return nil
	}
	return r.lastError
}

// logWarning logs each message at most once a minute.
func (r *errorReporter) logWarning(message string, err error) {
	last, found := r.lastWarnings.Load(message)
	if err != nil && !errors.Is(err, context.Canceled) && (!found || time.Since(last.(time.Time)) > time.Minute) {
		r.lastWarnings.Store(message, time.Now())
		r.logger.Warn(message, "error", err)
	}
}
