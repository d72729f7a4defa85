package report

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/model"
)

func TestStatusAggregatesEveryServingReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ref := model.Ref{Kind: "Trigger", Namespace: "shop", Name: "billing"}
		pods := []Pod{{Name: "a", Address: "a.invalid", Serving: true}, {Name: "b", Address: "b.invalid", Serving: true}}
		var publishers [2]StatusPublisher
		mux := http.NewServeMux()
		for i, pod := range pods {
			mux.Handle(pod.Address+Path, &publishers[i])
		}
		originalClient := podClient
		podClient = httptest.NewTestServer(t, mux).Client()
		t.Cleanup(func() {
			synctest.Wait()
			podClient = originalClient
		})
		collector := &StatusCollector{OnChange: func(model.Ref) {}, OnChangeAll: func() {}, Log: slog.New(slog.DiscardHandler)}
		publish := func(i int, r Report) {
			r.UID = "uid"
			publishers[i].Publish(map[model.Ref]*Report{ref: &r})
		}
		assertState := func(expectedState State, expectedReleased bool) {
			t.Helper()
			time.Sleep(reconnectDelay)
			synctest.Wait()
			status, released := collector.GetStatus(ref, "uid", "new"), collector.IsReleased(ref, "uid")
			if status.State != expectedState || released != expectedReleased {
				t.Fatalf("status = %+v, released = %t; expected state %d, released = %t", status, released, expectedState, expectedReleased)
			}
		}

		assertState(Unavailable, true)
		publish(0, Report{Revision: "new"})
		collector.SetPods(t.Context(), pods)
		assertState(AwaitingReport, false)
		time.Sleep(heartbeatTimeout)
		assertState(Failing, false)
		publish(1, Report{Revision: "old"})
		assertState(Applying, false)
		publish(1, Report{Error: "no server"})
		assertState(Failing, false)
		publish(1, Report{Revision: "new", Paused: true})
		assertState(Applying, false)
		publish(1, Report{Revision: "new"})
		assertState(Applied, false)
		publishers[1].Publish(map[model.Ref]*Report{})
		assertState(Applying, false)

		// A draining replica accepts no events, but may still use the storage.
		publish(1, Report{Revision: "old"})
		pods[1].Serving = false
		collector.SetPods(t.Context(), pods)
		assertState(Applied, false)
		publish(0, Report{Released: true})
		assertState(Applying, false)
		publish(1, Report{Released: true})
		assertState(Applying, true)
	})
}
