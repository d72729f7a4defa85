package cases

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cloudevent"
	"backstop.dev/conformance/internal/testenv"
)

// EnvSeed names the environment variable that holds the first seed of the
// randomized cases. The default is 1.
const EnvSeed = "BACKSTOP_TEST_SEED"

// modelRunCount is the number of seeds per topic kind and group.
const modelRunCount = 3

var modelCases = newModelCases(func(m *model) { m.runSteps(50) })

var modelRestartCases = newModelCases(func(m *model) {
	for range 3 {
		m.runSteps(8)
		restartAfter(m.c, doNothing)
	}
	m.runSteps(8)
})

// newModelCases returns a case for each of modelRunCount consecutive seeds.
func newModelCases(run func(*model)) []Case {
	var cases []Case
	for index := range uint64(modelRunCount) {
		cases = append(cases, newCase(fmt.Sprint("matches a model over random operations, run ", index+1), func(c *testContext) {
			m := newModel(c, readFirstSeed(c)+index)
			run(m)
			m.assertFinalState()
		}))
	}
	return cases
}

func readFirstSeed(c *testContext) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv(EnvSeed), "1"), 10, 64)
	c.RequireNoError(err, "parsing "+EnvSeed)
	return seed
}

// model applies random operations to a topic, and predicts every request that
// its subscribers receive and every parked event.
type model struct {
	c             *testContext
	random        *rand.Rand
	log           []modelEvent
	subscriptions []*modelSubscription
}

func newModel(c *testContext, seed uint64) *model {
	c.Log("seed", seed)
	m := &model{c: c, random: rand.New(rand.NewPCG(seed, 0))}
	c.Topic = c.Topic.WithDelivery(mergeFields(deduplicated, retryAtInterval(modelRetryCount, 50*time.Millisecond)))
	var resources []harness.Resource
	for _, delivery := range []fields{{"order": "unordered"}, keyedOrder, enableBatching(4, "PT0.02S")} {
		s := &modelSubscription{acceptsAll: delivery["maxBatchSize"] != nil, retries: true, attemptCounts: map[string]int{}}
		s.subscriber = c.StartEndpoint(s.computeResponse)
		s.resource = c.NewSubscription(s.subscriber, delivery)
		m.subscriptions = append(m.subscriptions, s)
		resources = append(resources, s.resource)
	}
	c.Apply(resources...)
	return m
}

func (m *model) runSteps(stepCount int) {
	for range stepCount {
		if m.random.IntN(5) < 2 {
			m.publishRandomEvents()
		} else {
			m.runRandomOperation(pickRandom(m.random, m.subscriptions))
		}
		for _, s := range m.subscriptions {
			s.advance(m.log)
		}
	}
}

func pickRandom[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (m *model) publishRandomEvents() {
	for range 1 + m.random.IntN(4) {
		if len(m.log) > 0 && m.random.IntN(5) == 0 {
			duplicate := pickRandom(m.random, m.log)
			m.c.Log("publish a duplicate of", duplicate.ID())
			m.c.PublishEvents(duplicate.Event)
			continue
		}
		prefix := pickRandom(m.random, []string{validPrefix, validPrefix, validPrefix, flakyPrefix, flakyPrefix, rejectedPrefix, expiredPrefix})
		event := cloudevent.New(fmt.Sprint(prefix, len(m.log)), "type", pickRandom(m.random, modelEventTypes), "partitionkey", strconv.Itoa(len(m.log)%3))
		if prefix == expiredPrefix {
			event = event.WithAttributes("expirytime", "2001-01-01T00:00:00Z")
		}
		m.c.Log("publish", event.ID(), "of type", event.Attributes["type"])
		m.log = append(m.log, modelEvent{Event: event, positionBefore: capturePosition()})
		m.c.PublishEvents(event)
	}
}

// runRandomOperation first waits until s is idle, so that the result is deterministic.
func (m *model) runRandomOperation(s *modelSubscription) {
	m.assertState(s)
	operations := []func(*modelSubscription){m.togglePause, m.togglePause, m.replayRandomly, m.replayRandomly, m.redriveAll, m.redriveAll, m.purgeAll, m.editPolicy}
	if s.paused {
		operations = append(operations, m.togglePause)
	}
	if m.c.TopicKind == testenv.Broker {
		operations = append(operations, m.editFilter, m.editFilter)
	}
	pickRandom(m.random, operations)(s)
}

func (m *model) togglePause(s *modelSubscription) {
	s.paused = !s.paused
	m.c.Log("set paused of", s.resource, "to", s.paused)
	if s.paused {
		m.c.Pause(s.resource)
	} else {
		m.c.Resume(s.resource)
	}
}

func (m *model) replayRandomly(s *modelSubscription) {
	if len(m.log) == 0 {
		return
	}
	index := m.random.IntN(len(m.log))
	m.c.Log("replay", s.resource, "from", m.log[index].ID())
	m.c.Replay(s.resource, m.log[index].positionBefore, "")
	s.rewind(index)
}

func (m *model) redriveAll(s *modelSubscription) {
	m.c.Log("redrive", s.resource)
	m.c.Redrive(s.resource)
	s.redriven = append(s.redriven, s.parked...)
	s.parked = nil
}

func (m *model) purgeAll(s *modelSubscription) {
	m.c.Log("purge", s.resource)
	m.c.Purge(s.resource)
	s.parked = nil
}

// editPolicy turns retries off or on, and picks a new wait.
func (m *model) editPolicy(s *modelSubscription) {
	s.retries = !s.retries
	retryCount := 0
	if s.retries {
		retryCount = modelRetryCount
	}
	policy := retryAtInterval(retryCount, time.Duration(20+m.random.IntN(80))*time.Millisecond)
	m.c.Log("set the policy of", s.resource, "to", policy)
	s.resource = s.resource.WithDelivery(policy)
	m.c.Apply(s.resource)
}

// editFilter makes a Trigger match one event type, or all.
func (m *model) editFilter(s *modelSubscription) {
	s.filterType = pickRandom(m.random, append([]string{""}, modelEventTypes...))
	m.c.Logf("set the filter of %s to type %q", s.resource, s.filterType)
	s.resource = s.resource.With(fields{"filter": nil})
	if s.filterType != "" {
		s.resource = s.resource.With(filterByType(s.filterType))
	}
	m.c.Apply(s.resource)
}

// assertState waits until s has processed all that the model predicts, and compares the two.
func (m *model) assertState(s *modelSubscription) {
	s.subscriber.AssertReceived(s.expectedRequests...)
	if !s.paused {
		// An expired event causes no request, so only the counts show that it was processed.
		m.c.WaitForStatus(s.resource, "no backlog and no waiting event", func(status harness.Status) bool { return status.Backlog+status.Waiting == 0 })
	}
	m.c.WaitForParked(s.resource, s.parked...)
	if m.c.Failed() {
		m.c.Fatal(s.resource, "differs from the model")
	}
}

// assertFinalState resumes every subscription, and checks that no further request arrives.
func (m *model) assertFinalState() {
	for _, s := range m.subscriptions {
		m.assertState(s)
		m.c.Resume(s.resource)
		s.paused = false
		s.advance(m.log)
		m.assertState(s)
	}
	time.Sleep(testenv.QuietPeriod)
	for _, s := range m.subscriptions {
		m.assertState(s)
	}
}
