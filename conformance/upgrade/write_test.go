package upgrade

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"
)

// writeFixture runs every scenario on the binary, stops it and archives its storage at path.
func writeFixture(t *testing.T, b backend, path string) {
	d := newDeployment(t, b, listScenarios(0))
	for _, s := range d.scenarios {
		setReleaseStatuses(d.subscriber, s)
		if s.group == editedGroup {
			requireNoError(t, d.dispatcher.Apply(t.Context(), d.buildSubscription(s).With(buildTypeFilter(previousType))))
		}
	}
	// A subscription that starts paused prefetches nothing, so its backlog stays in the log.
	d.startDispatcher()
	pauseSubscriptions(d, d.scenarios, pausedBeforeEvents)
	d.stopDispatcher()
	// The embedded server opens no port, so this needs the dispatcher to be stopped.
	d.storage.appendMalformed(t, parkingChannel)
	d.startDispatcher()

	releaseReport := report{Subscriptions: map[string]subscriptionReport{}}
	for _, stage := range []writeStage{stageUntimed, stageShortWait, stageNativeWait} {
		scenarios := slices.DeleteFunc(slices.Clone(d.scenarios), func(s *scenario) bool { return s.stage != stage })
		runStage(d, scenarios)
		for _, s := range scenarios {
			var err error
			releaseReport.Subscriptions[s.name], err = d.fetchReport(s)
			requireNoError(t, err)
		}
	}
	d.stopDispatcher()
	releaseReport.StoppedAt = time.Now().UTC()
	// An extra request here means that a wait ended before the stop.
	requireNoError(t, checkReleaseRequests(d, d.scenarios, true))

	directory := t.TempDir()
	d.storage.save(t, filepath.Join(directory, storageDirectory))
	writeJSON(t, filepath.Join(directory, reportFile), releaseReport)
	writeArchive(t, path, directory)
}

func setReleaseStatuses(subscriber *subscriber, s *scenario) {
	for index, event := range s.events {
		id := s.buildMessage(index).getID()
		subscriber.setStatus(s.getRetryPath(), id, event.releaseStatus)
		if s.hasSink {
			subscriber.setStatus(s.getSubscriberPath(), id, http.StatusBadRequest)
		}
	}
}

func pauseSubscriptions(d *deployment, scenarios []*scenario, when pauseTime) {
	for _, s := range scenarios {
		if s.pause == when {
			requireNoError(d.t, d.dispatcher.Pause(d.newStepContext(), d.buildSubscription(s)))
		}
	}
}

func runStage(d *deployment, scenarios []*scenario) {
	for _, s := range scenarios {
		if s.delivery["enabled"] == false {
			requireNoError(d.t, d.dispatcher.Resume(d.newStepContext(), d.buildSubscription(s)))
		}
	}
	d.postAllEvents(scenarios)
	if scenarios[0].stage == stageUntimed {
		d.postAllEvents(scenarios) // duplicates, which Kafka stores and never delivers
	}
	d.waitUntil("first requests", func() error { return checkReleaseRequests(d, scenarios, false) })
	d.waitUntil("stored results", func() error { return checkResultsStored(d, scenarios) })
	pauseSubscriptions(d, scenarios, pausedAfterEvents)
	for _, s := range scenarios {
		if s.operate != nil {
			s.operate(d, s)
		}
	}
	d.waitUntil("replayed requests", func() error { return checkReleaseRequests(d, scenarios, true) })
}

func checkReleaseRequests(d *deployment, scenarios []*scenario, includeReplay bool) (err error) {
	for _, s := range scenarios {
		requestCounts := map[string]int{}
		for _, m := range d.subscriber.listReceived(s.getRetryPath()) {
			requestCounts[m.getID()]++
		}
		for index, event := range s.events {
			id, expected := s.buildMessage(index).getID(), event.releaseRequests
			if includeReplay {
				expected += event.replayRequests
			}
			if requestCounts[id] != expected {
				err = errors.Join(err, fmt.Errorf("%s: %d requests for %s, expected %d", s.name, requestCounts[id], id, expected))
			}
		}
	}
	return err
}

// checkResultsStored returns nil once every parked event is stored, and the scenarios
// that have an operation have no backlog that it could affect.
func checkResultsStored(d *deployment, scenarios []*scenario) error {
	for _, s := range scenarios {
		status, err := d.dispatcher.Status(d.t.Context(), d.buildSubscription(s))
		if err != nil {
			return err
		}
		if expected := s.countParked() + s.countEvents(stateRedriven); status.Parked != expected {
			return fmt.Errorf("%s: %d parked, expected %d", s.name, status.Parked, expected)
		}
		if s.operate != nil && status.Backlog != 0 {
			return fmt.Errorf("%s: backlog %d, expected 0", s.name, status.Backlog)
		}
	}
	return nil
}

func applyFinalFilter(d *deployment, s *scenario) {
	ctx, resource := d.newStepContext(), d.buildSubscription(s)
	requireNoError(d.t, d.dispatcher.Apply(ctx, resource))
	requireNoError(d.t, d.dispatcher.WaitReady(ctx, resource))
}

func redriveMarkedEvents(d *deployment, s *scenario) {
	current, err := d.fetchReport(s)
	requireNoError(d.t, err)
	ids := findParkedIDs(s, stateRedriven, current.Parked)
	requireNoError(d.t, d.dispatcher.Redrive(d.newStepContext(), d.buildSubscription(s), ids...))
}

func startReplay(d *deployment, s *scenario) {
	from := strconv.Itoa(d.backend.firstOffset + replayFirstIndex)
	to := strconv.Itoa(d.backend.firstOffset + replayLastIndex)
	requireNoError(d.t, d.dispatcher.Replay(d.newStepContext(), d.buildSubscription(s), from, to))
}
