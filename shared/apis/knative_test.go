package apis_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"
	eventing "knative.dev/eventing/pkg/apis/eventing/v1"
	messaging "knative.dev/eventing/pkg/apis/messaging/v1"
	"knative.dev/eventing/pkg/kncloudevents"
	"pgregory.net/rapid"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backoff"
)

// buildSchedules returns Knative's wait before retry k, and Backstop's schedule, for one spec.
func buildSchedules(t rapid.TB, policy, delay string) (knative func(k int) time.Duration, backstop backoff.Schedule) {
	spec := eventingduck.DeliverySpec{Retry: new(int32(math.MaxInt32)), BackoffPolicy: new(eventingduck.BackoffPolicyType(policy)), BackoffDelay: &delay}
	config, err := kncloudevents.RetryConfigFromDeliverySpec(spec)
	if err != nil {
		t.Fatal(err)
	}
	backstop = apis.Declared{Spec: &apis.DeliverySpec{DeliverySpec: spec}}.Policy("").Backoff
	return func(k int) time.Duration { return config.Backoff(k-1, nil) }, backstop
}

func TestUncappedWaitsEqualKnativesUntilThoseOverflow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Knative's parser is exact for tenths of a second.
		delay := fmt.Sprintf("P%dDT%dH%dM%d.%dS", rapid.IntRange(0, 2).Draw(t, "days"), rapid.IntRange(0, 23).Draw(t, "hours"),
			rapid.IntRange(0, 59).Draw(t, "minutes"), rapid.IntRange(0, 59).Draw(t, "seconds"), rapid.IntRange(0, 9).Draw(t, "tenths"))
		knative, backstop := buildSchedules(t, rapid.SampledFrom([]string{"linear", "exponential"}).Draw(t, "policy"), delay)
		retries := []int{rapid.IntRange(1, math.MaxInt32).Draw(t, "k"), math.MaxInt32}
		for k := range 70 {
			retries = append(retries, k+1)
		}
		for _, k := range retries {
			if wait := backstop.Wait(k); wait != knative(k) && (wait != backoff.Forever || k < 16) {
				t.Fatalf("retry %d of %s waits %v, and %v in Knative", k, delay, wait, knative(k))
			}
		}
	})
}

func TestWhereKnativesWaitsAreWrong(t *testing.T) {
	knative, backstop := buildSchedules(t, "exponential", "PT1S")
	if knative(35) >= 0 || backstop.Wait(35) != backoff.Forever {
		t.Errorf("retry 35 waits %v, and %v in Knative, which should overflow", backstop.Wait(35), knative(35))
	}
	knative, backstop = buildSchedules(t, "exponential", "PT0.05S")
	if knative(1) != 0 || backstop.Wait(1) != 50*time.Millisecond {
		t.Errorf("PT0.05S is %v, and %v in Knative, which should lose it", backstop.Wait(1), knative(1))
	}
}

// listJSONPaths lists the JSON paths of a type, five levels deep.
func listJSONPaths(t reflect.Type, prefix string) (all []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || strings.Count(prefix, ".") >= 5 {
		return nil
	}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			all = append(all, listJSONPaths(field.Type, prefix)...)
		case name != "" && name != "-":
			all = append(append(all, prefix+"."+name), listJSONPaths(field.Type, prefix+"."+name)...)
		}
	}
	return all
}

func TestEveryFieldOfKnativesKindsExists(t *testing.T) {
	for backstop, upstream := range map[any]any{
		&apis.Broker{}: eventing.Broker{}, &apis.Trigger{}: eventing.Trigger{}, &apis.Channel{}: messaging.Channel{},
		&apis.Subscription{}: messaging.Subscription{}, &apis.BackendChannel{}: messaging.InMemoryChannel{},
	} {
		actualPaths := listJSONPaths(reflect.TypeOf(backstop), "")
		for _, path := range listJSONPaths(reflect.TypeOf(upstream), "") {
			if !slices.Contains(actualPaths, path) {
				t.Errorf("%T lacks %s", backstop, path)
			}
		}
	}
}
