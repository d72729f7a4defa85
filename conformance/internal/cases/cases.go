// Package cases lists the conformance cases, with a file for each subject.
package cases

import (
	"slices"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/testenv"
)

// Short names for the types that nearly every case uses.
type (
	testContext = testenv.Context
	fields      = harness.Fields
)

// Case is one behaviour that an implementation must have.
type Case struct {
	Name string
	Run  func(*testenv.Context)
	// Requires adds to the Requires of the case's Group.
	Requires []harness.Capability
	// TopicKinds lists the kinds on which the case runs, each as a subtest.
	TopicKinds []testenv.TopicKind
}

// Group is the cases that share one Deployment.
type Group struct {
	Name string
	// MaxHops is that of harness.Options.
	MaxHops  int
	Requires []harness.Capability
	// Lockstep is true if cases stop and start replicas. See testenv.SharedDeployment.
	Lockstep bool
	Cases    []Case
}

// ListPhases returns every group. Phases run in order, and the groups of one
// phase may run concurrently.
func ListPhases() [][]Group {
	operations := []harness.Capability{harness.Operations}
	durability := []harness.Capability{harness.Durability, harness.Extensions}
	replicas := []harness.Capability{harness.Durability, harness.Replicas, harness.Extensions}
	return [][]Group{{
		// Cases start in this order. The slowest come first, so that the others overlap them.
		{Name: "steady", Cases: slices.Concat(
			requireCapability(harness.Operations, modelCases),
			ingressCases, wireCases, retryCases, resourceCases, deadLetterCases, replyCases, filterCases, flowCases,
			requireCapability(harness.Operations, countCases, filterEditCases, pauseCases, replayCases, parkingCases),
			requireCapability(harness.Extensions, expiryCases, deduplicationCases, batchCases, orderCases),
		)},
		{Name: "limits", MaxHops: lowHopLimit, Cases: limitCases},
		{Name: "restart", Lockstep: true, Requires: durability, Cases: slices.Concat(
			restartCases, requireCapability(harness.Operations, modelRestartCases, filterEditRestartCases),
		)},
		{Name: "crash", Lockstep: true, Requires: durability, Cases: slices.Concat(
			crashCases, requireCapability(harness.Operations, countCrashCases, filterEditCrashCases),
		)},
		{Name: "replicas", Lockstep: true, Requires: replicas, Cases: slices.Concat(
			replicaCases, requireCapability(harness.Operations, filterEditReplicaCases),
		)},
	}, {
		{Name: "backlog", Cases: backlogCases},
		{Name: "trimmed", Requires: operations, Cases: trimmedCases},
		{Name: "window", Requires: []harness.Capability{harness.Operations, harness.Extensions}, Cases: windowCases},
	}, {
		{Name: "bulk-channel", Lockstep: true, Requires: operations, Cases: []Case{bulkCase.restrictTo(testenv.Channel)}},
		{Name: "bulk-broker", Lockstep: true, Requires: operations, Cases: []Case{bulkCase.restrictTo(testenv.Broker)}},
	}, {
		{Name: "fan-out", Lockstep: true, Requires: []harness.Capability{harness.Manifests}, Cases: fanOutCases},
	}}
}

// newCase returns a Case that runs on a Channel and on a Broker.
func newCase(name string, run func(*testContext), requires ...harness.Capability) Case {
	return Case{Name: name, Run: run, Requires: requires, TopicKinds: []testenv.TopicKind{testenv.Channel, testenv.Broker}}
}

func (c Case) restrictTo(kind testenv.TopicKind) Case {
	c.TopicKinds = []testenv.TopicKind{kind}
	return c
}

// requireCapability concatenates lists, and adds capability to each case's Requires.
func requireCapability(capability harness.Capability, lists ...[]Case) []Case {
	cases := slices.Concat(lists...)
	for i := range cases {
		cases[i].Requires = append([]harness.Capability{capability}, cases[i].Requires...)
	}
	return cases
}
