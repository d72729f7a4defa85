package controller

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/equality"
	kn "knative.dev/pkg/apis"
	duck "knative.dev/pkg/apis/duck/v1"
	"pgregory.net/rapid"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/kube/report"
	"backstop.dev/shared/model"
)

// If the status depended on the previous status, each write could trigger another.
func TestReadyIsIndependentOfPreviousStatus(t *testing.T) {
	drawConditions := func(t *rapid.T) (conditions []kn.Condition) {
		for _, kind := range []kn.ConditionType{brokerReady, subscriberResolved, subscriptionReady, enabled} {
			choices := []kn.Condition{trueCondition(kind), falseCondition(kind, string(kind), "100% down"), unknownCondition(kind, string(kind), "soon")}
			conditions = append(conditions, rapid.SampledFrom(choices).Draw(t, string(kind)))
		}
		return append(conditions, falseCondition(eventsRetained, "RetentionNear", "informative"))
	}
	rapid.Check(t, func(t *rapid.T) {
		var fresh, reused duck.Status
		conditions := drawConditions(t)
		setConditions(&reused, &apis.Trigger{}, drawConditions(t)...)
		setConditions(&reused, &apis.Trigger{}, conditions...)
		setConditions(&fresh, &apis.Trigger{}, conditions...)
		if !equality.Semantic.DeepEqual(fresh, reused) {
			t.Fatalf("status is %v when set once, but %v when set over other conditions", fresh, reused)
		}
		expected := trueCondition(kn.ConditionReady)
		for _, c := range conditions[:4] {
			if c.IsFalse() && !expected.IsFalse() || c.IsUnknown() && expected.IsTrue() {
				expected = c
			}
		}
		if actual := fresh.GetCondition(kn.ConditionReady); actual.Status != expected.Status || actual.Reason != expected.Reason || actual.Message != expected.Message {
			t.Fatalf("Ready is %v, expected it to match %v", actual, expected)
		}
	})
}

func TestConditionEncodingRoundTrips(t *testing.T) {
	conditions := buildControlConditions(report.Report{Paused: true, Problem: "too old\nEnabled=True (Forged): no", Warning: "in 2h"}, model.Control{}, &apis.Subscription{})
	expected := []kn.Condition{
		falseCondition(enabled, "Paused", "delivery is paused, and events accumulate"),
		falseCondition(startApplied, "PositionsRefused", "too old; Enabled=True (Forged): no"),
		falseCondition(eventsRetained, "RetentionNear", "in 2h"),
	}
	if diff := cmp.Diff(expected, decodeConditions(encodeConditions(conditions))); diff != "" {
		t.Error(diff)
	}
}

func TestHistorySurvivesRestartsAndStaysBounded(t *testing.T) {
	annotation, total := "not JSON", 0
	for range 3 { // each iteration is one dispatcher process
		var reported []engine.HistoryEntry
		for range 20 {
			total++
			reported = append(reported, engine.HistoryEntry{Timestamp: time.Unix(int64(total), 0).UTC(), Type: "start", Position: "earliest"})
			var added []engine.HistoryEntry
			if annotation, added = mergeHistory(annotation, reported); len(added) != 1 {
				t.Fatalf("entry %d added %v", total, added)
			}
			if _, duplicates := mergeHistory(annotation, reported); len(duplicates) != 0 {
				t.Fatalf("entry %d was added twice", total)
			}
		}
	}
	var history []engine.HistoryEntry
	if err := json.Unmarshal([]byte(annotation), &history); err != nil || len(history) != maxHistoryEntries || history[0].Timestamp.Unix() != int64(total-maxHistoryEntries+1) {
		t.Errorf("the history (%v) is %s", err, annotation)
	}
}
