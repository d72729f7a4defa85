package conformance

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"backstop.dev/conformance/internal/cases"
	"backstop.dev/conformance/internal/testenv"
)

// Run runs every case against the implementation, on a Channel and on a Broker.
// Subtests are named group/kind/case.
func Run(t *testing.T, h Harness) {
	r := &runner{harness: h, profile: addImplicitLacks(h.Profile()), skipCounts: map[Capability]int{}}
	for _, phase := range cases.ListPhases() {
		var groups sync.WaitGroup
		for _, group := range phase {
			groups.Go(func() { t.Run(group.Name, func(t *testing.T) { r.runGroup(t, group) }) })
			if r.profile.Exclusive {
				groups.Wait()
			}
		}
		groups.Wait()
	}
	for _, capability := range slices.Sorted(maps.Keys(r.profile.Lacks)) {
		t.Logf("%d cases did not run for lack of %s: %s", r.skipCounts[capability], capability, r.profile.Lacks[capability])
	}
}

// addImplicitLacks adds Manifests to a copy of profile.Lacks, unless profile opts in to it.
func addImplicitLacks(profile Profile) Profile {
	if !profile.ReadsManifests {
		lacks := map[Capability]string{Manifests: "replicas do not read manifest files (Profile.ReadsManifests is false)"}
		maps.Copy(lacks, profile.Lacks)
		profile.Lacks = lacks
	}
	return profile
}

// runner is the state of one call of Run.
type runner struct {
	harness Harness
	profile Profile

	mu         sync.Mutex
	skipCounts map[Capability]int
}

func (r *runner) runGroup(t *testing.T, group cases.Group) {
	deployment := testenv.NewSharedDeployment(r.profile)
	if r.findMissingCapability(group.Requires) == "" {
		deployment.Start(t, r.harness, group.MaxHops)
	}
	var subtests []func()
	for _, testCase := range group.Cases {
		for _, kind := range testCase.TopicKinds {
			subtests = append(subtests, func() {
				t.Run(string(kind)+"/"+testCase.Name, func(t *testing.T) {
					r.skipUnlessCapable(t, slices.Concat(group.Requires, testCase.Requires))
					testCase.Run(testenv.NewContext(t, deployment, kind))
				})
			})
		}
	}
	deployment.AddParticipants(len(subtests))
	concurrency := testenv.MaxConcurrentCases
	if group.Lockstep {
		concurrency = len(subtests) // A barrier waits for every case, so none may be queued.
	}
	semaphore := make(chan struct{}, concurrency)
	var running sync.WaitGroup
	for _, runSubtest := range subtests {
		semaphore <- struct{}{}
		running.Go(func() {
			runSubtest()
			deployment.RemoveParticipant()
			<-semaphore
		})
	}
	running.Wait()
}

// findMissingCapability returns the first of required that the implementation lacks, or "".
func (r *runner) findMissingCapability(required []Capability) Capability {
	for _, capability := range required {
		if _, missing := r.profile.Lacks[capability]; missing {
			return capability
		}
	}
	return ""
}

func (r *runner) skipUnlessCapable(t *testing.T, required []Capability) {
	missing := r.findMissingCapability(required)
	if missing == "" {
		return
	}
	r.mu.Lock()
	r.skipCounts[missing]++
	r.mu.Unlock()
	t.Skipf("needs %s: %s", missing, r.profile.Lacks[missing])
}
