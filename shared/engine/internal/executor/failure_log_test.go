package executor

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine/internal/policy"
	"backstop.dev/shared/event"
)

func TestOutageIsLoggedAsSummariesWithoutResponseBodies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output strings.Builder
		m := NewMetrics(slog.New(slog.NewTextHandler(&output, nil)))
		e := event.WrapMalformed(func(func(string, string) bool) {}, nil)
		for attempts := range 70 {
			failure := backend.Failure{At: time.Now(), Attempts: attempts + 1, Status: 500, Response: []byte("secret")}
			m.recordOutcome(e, ToSubscriber, policy.Outcome{Action: policy.Enqueue, Failure: failure})
			time.Sleep(time.Second + time.Millisecond)
		}
		m.recordSuccess(1)
		time.Sleep(time.Hour)
		failures, log := m.ListFailures(), output.String()
		if len(failures) != maxRecentFailures || failures[0].Attempts != 70 || !m.GetFailingSince().IsZero() {
			t.Errorf("%d failures are kept, starting with %+v", len(failures), failures[0])
		}
		if strings.Count(log, "\n") != 5 || strings.Count(log, "still failing") != 3 || !strings.Contains(log, "no longer fail") || strings.Contains(log, "secret") {
			t.Errorf("the log is:\n%s", log)
		}
	})
}
