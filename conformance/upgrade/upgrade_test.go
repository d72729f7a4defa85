package upgrade

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"backstop.dev/shared/admin"
)

var releaseToWrite = flag.String("write", "", "write the fixtures of this `release` with the binary in BACKSTOP_BINARY")

func TestEmbedded(t *testing.T)  { testFixtures(t, embeddedBackend) }
func TestJetStream(t *testing.T) { testFixtures(t, jetStreamBackend) }
func TestKafka(t *testing.T)     { testFixtures(t, kafkaBackend) }

func testFixtures(t *testing.T, b backend) {
	if testing.Short() {
		t.Skip("-short: runs backstop three times against a real server")
	}
	fileName := b.name + ".tar.gz"
	if *releaseToWrite != "" {
		t.Run("write", func(t *testing.T) { writeFixture(t, b, filepath.Join("testdata", *releaseToWrite, fileName)) })
	}
	paths, err := filepath.Glob(filepath.Join("testdata", "*", fileName))
	requireNoError(t, err)
	if len(paths) == 0 {
		t.Fatalf("testdata has no %s", fileName)
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { testFixture(t, b, path) })
	}
}

// upgradeTest is the binary under test, running on one fixture.
type upgradeTest struct {
	*deployment
	expectations []*expectation
}

func testFixture(t *testing.T, b backend, path string) {
	u := restoreFixture(t, b, path)

	u.startDispatcher()
	u.waitForExpectations("first start")
	u.assertControlState()

	u.stopDispatcher()
	u.startDispatcher()
	u.waitForExpectations("second start")
	u.assertControlState()

	u.resumePaused()
	u.waitForExpectations("after resuming")
	u.removeEndPositions()
	u.waitForExpectations("after removing the end positions")
	u.redriveParked()
	u.waitForExpectations("after redriving by the release's IDs")
	u.postAllEvents(u.scenarios) // all are duplicates
	u.postNewEvents()
	u.waitForExpectations("after posting duplicates and new events")
	u.replayHistory()
	u.waitForExpectations("after replaying from the earliest event")

	u.stopDispatcher()
	u.startDispatcher()
	u.postNewEvents()
	u.waitForExpectations("third start")
	u.stopDispatcher()
	for _, e := range u.expectations {
		requireNoError(t, e.checkRequests(u.subscriber))
	}
}

func restoreFixture(t *testing.T, b backend, path string) *upgradeTest {
	directory := extractArchive(t, path)
	var releaseReport report
	readJSON(t, filepath.Join(directory, reportFile), &releaseReport)
	time.Sleep(time.Until(releaseReport.StoppedAt.Add(shortWait))) // only for a fixture that was just written

	scenarios := slices.DeleteFunc(listScenarios(time.Since(releaseReport.StoppedAt)), func(s *scenario) bool {
		_, isInFixture := releaseReport.Subscriptions[s.name]
		return !isInFixture
	})
	if len(scenarios) != len(releaseReport.Subscriptions) {
		t.Fatalf("the fixture has %d subscriptions, and only %d have a scenario", len(releaseReport.Subscriptions), len(scenarios))
	}
	u := &upgradeTest{deployment: newDeployment(t, b, scenarios)}
	u.storage.restore(t, filepath.Join(directory, storageDirectory))
	for _, s := range scenarios {
		u.expectations = append(u.expectations, &expectation{
			scenario: s, paused: s.pause != neverPaused, reported: releaseReport.Subscriptions[s.name], requests: map[string][]message{},
		})
		for index, event := range s.events {
			if event.keepsFailing {
				u.subscriber.setStatus(s.getRetryPath(), s.buildMessage(index).getID(), http.StatusInternalServerError)
			}
		}
	}
	return u
}

// waitForExpectations waits until every subscription has sent the events that are
// ready, and its counts and parked events account for the rest.
func (u *upgradeTest) waitForExpectations(step string) {
	u.t.Helper()
	for _, e := range u.expectations {
		e.expectDeliveries()
	}
	u.waitUntil(step, func() (allErrors error) {
		for _, e := range u.expectations {
			if err := u.checkExpectation(e); err != nil {
				allErrors = errors.Join(allErrors, fmt.Errorf("%s: %w", e.name, err))
			}
		}
		return allErrors
	})
}

func (u *upgradeTest) checkExpectation(e *expectation) error {
	actual, err := u.fetchReport(e.scenario)
	if err != nil {
		return err
	}
	isFilterInStorage := u.backend.hasExactFilterBacklog && e.filters == nil && e.group != editedGroup
	isBacklogExact := !e.paused || e.topic != ordersBroker || isFilterInStorage
	return errors.Join(e.checkRequests(u.subscriber), e.checkCounts(actual.Status.Stored, isBacklogExact), e.checkParked(actual.Parked))
}

func (u *upgradeTest) assertControlState() {
	u.t.Helper()
	for _, e := range u.expectations {
		actual, err := u.fetchReport(e.scenario)
		requireNoError(u.t, err)
		if err := e.checkControlState(actual.Status); err != nil {
			u.t.Errorf("%s: %v", e.name, err)
		}
	}
}

func (u *upgradeTest) resumePaused() {
	for _, e := range u.expectations {
		if e.paused {
			requireNoError(u.t, u.dispatcher.Resume(u.newStepContext(), u.buildSubscription(e.scenario)))
			e.paused = false
		}
	}
}

func (u *upgradeTest) removeEndPositions() {
	for _, e := range u.expectations {
		if e.countEvents(statePastEnd) == 0 {
			continue
		}
		// Resuming a subscription that is not paused removes its end position.
		requireNoError(u.t, u.dispatcher.Resume(u.newStepContext(), u.buildSubscription(e.scenario)))
		for index := range e.events {
			if e.events[index].state == statePastEnd {
				e.events[index].state = stateBacklog
			}
		}
	}
}

// redriveParked redrives what the release parked, except for the malformed record.
func (u *upgradeTest) redriveParked() {
	for _, e := range u.expectations {
		ids := findParkedIDs(e.scenario, stateParked, e.reported.Parked)
		if len(ids) == 0 {
			continue
		}
		requireNoError(u.t, u.dispatcher.Redrive(u.newStepContext(), u.buildSubscription(e.scenario), ids...))
		e.reported.Parked = slices.DeleteFunc(e.reported.Parked, func(p admin.ParkedEvent) bool { return slices.Contains(ids, p.ID) })
		for index, event := range e.events {
			if event.state == stateParked && !event.keepsFailing {
				e.events[index].state = stateRedriven
			}
		}
	}
}

// postNewEvents posts one more event for each group.
func (u *upgradeTest) postNewEvents() {
	for _, s := range u.scenarios {
		s.events = append(s.events, backlogEvent)
	}
	u.postEvents(u.scenarios, func(s *scenario) int { return len(s.events) - 1 })
}

// replayHistory replays the subscriptions for which the release delivered every event.
func (u *upgradeTest) replayHistory() {
	for _, e := range u.expectations {
		if e.name != "delivered" && e.name != "audit-delivered" {
			continue
		}
		requireNoError(u.t, u.dispatcher.Replay(u.newStepContext(), u.buildSubscription(e.scenario), "earliest", ""))
		for index := range e.events {
			e.events[index].state = stateBacklog
		}
	}
}
