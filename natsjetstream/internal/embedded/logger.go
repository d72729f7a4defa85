package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"

	"backstop.dev/natsjetstream/internal/config"
)

// serverLogger forwards the embedded server's warnings and errors.
type serverLogger struct {
	*slog.Logger
	fatalMessage atomic.Pointer[string]
}

func (l *serverLogger) Noticef(string, ...any) {}
func (l *serverLogger) Debugf(string, ...any)  {}
func (l *serverLogger) Tracef(string, ...any)  {}

// harmlessWarning matches the server's warnings about payloads over 8 MiB, which ingress
// limits; about a purge that a newer ack overtook; and, at start, about an index that
// it rebuilds, and about a batch whose last records have been deleted.
var harmlessWarning = regexp.MustCompile(`^Maximum payloads over|from purge: old update ignored$|scheduling state is outdated|` +
	`restoring partial batch write for stream '\S+ > ` + config.StateStreamPrefix + `.*: stat .*: no such file or directory$`)

func (l *serverLogger) logMessage(level slog.Level, text string) {
	if !harmlessWarning.MatchString(text) {
		l.Log(context.Background(), level, "embedded NATS", "message", text)
	}
}

func (l *serverLogger) Warnf(format string, args ...any) {
	l.logMessage(slog.LevelWarn, fmt.Sprintf(format, args...))
}

func (l *serverLogger) Errorf(format string, args ...any) {
	l.logMessage(slog.LevelError, fmt.Sprintf(format, args...))
}

func (l *serverLogger) Fatalf(format string, args ...any) {
	l.fatalMessage.Store(new(fmt.Sprintf(format, args...)))
	l.Errorf(format, args...)
}
