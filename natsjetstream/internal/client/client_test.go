package client

import (
	"log/slog"
	"strings"
	"testing"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/natsjetstream/internal/embedded"
)

func TestOldServerVersionIsRefused(t *testing.T) {
	for _, version := range []string{"2.9.10", "2.11.8", "1.4.1", ""} {
		if err := checkVersion(version); err == nil || !strings.Contains(err.Error(), `too old: it is version "`+version+`"`) {
			t.Errorf("version %q: got %v", version, err)
		}
	}
	for _, version := range []string{"2.12.0-RC.1", "2.15.3", "3.0.0"} {
		if err := checkVersion(version); err != nil {
			t.Error(err)
		}
	}
}

func TestErrorsContainNoPassword(t *testing.T) {
	for _, url := range []string{"nats://user:hunter2@127.0.0.1:port", "http://user:hunter2@127.0.0.1:1", "nats://user:hunter2@127.0.0.1:1"} {
		if _, err := Dial(config.Connection{URL: url}, embedded.Options{Logger: slog.New(slog.DiscardHandler)}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
