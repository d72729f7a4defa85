package kafka_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/IBM/sarama"
)

// traffic posts events one after another on each of a few keys until it is ended.
type traffic struct {
	s     *deployment
	stop  atomic.Bool
	work  sync.WaitGroup
	total atomic.Int64
	// accepted holds the ids that got a 202, in order, for each key.
	accepted [4][]string
}

const maxTraffic = 20_000

func (s *deployment) startTraffic() *traffic {
	load := &traffic{s: s}
	for key := range load.accepted {
		load.work.Go(func() {
			for n := 0; !load.stop.Load() && n < maxTraffic; n++ {
				// An event that got no 202 may have been stored, so its id is not used again.
				if id := fmt.Sprintf("k%d-%d", key, n); s.post(id, "", "ce-partitionkey", fmt.Sprint("k", key)) == http.StatusAccepted {
					load.accepted[key] = append(load.accepted[key], id)
					load.total.Add(1)
				}
				time.Sleep(25 * time.Millisecond)
			}
		})
	}
	s.Cleanup(func() { load.stopAndListIDs() })
	return load
}

// flows waits until more events have been accepted.
func (load *traffic) waitForProgress() {
	load.s.Helper()
	before := load.total.Load()
	waitUntil(load.s, func() error {
		if load.total.Load() < before+150 {
			return fmt.Errorf("only %d more events were accepted", load.total.Load()-before)
		}
		return nil
	})
}

func (load *traffic) stopAndListIDs() (ids []string) {
	load.stop.Store(true)
	load.work.Wait()
	for _, accepted := range load.accepted {
		ids = append(ids, accepted...)
	}
	return ids
}

// workload is three subscriptions, and what must hold of each after faults.
type workload struct {
	*traffic
	ordered, failing, sink *receiver
}

func (s *deployment) startWorkload() *workload {
	l := &workload{ordered: newReceiver(s.T, accept), failing: newReceiver(s.T, fail), sink: newReceiver(s.T, accept)}
	s.apply(
		s.newSubscriber("ordered", l.ordered, fields{"order": "keyed"}),
		// The waits are 0.4 s, 0.8 s and 1.6 s: straight to the ready partition, and then through a tier twice.
		s.newSubscriber("failing", l.failing, fields{"order": "unordered", "retry": 3, "backoffDelay": "PT0.4S", "deadLetterSink": fields{"uri": l.sink.url}}),
	)
	l.traffic = s.startTraffic()
	l.waitForProgress()
	return l
}

func (l *workload) verifyDeliveries(crashes int) {
	t := l.s.T
	l.waitForProgress()
	ids := l.stopAndListIDs()
	l.ordered.waitForRequests(1, ids...)
	l.sink.waitForRequests(1, ids...)
	time.Sleep(3 * time.Second) // in which a second schedule for any event would end
	repeated := 0
	for _, id := range ids {
		n := l.failing.countRequests(id)
		repeated += min(n-4, 1)
		if n < 4 || n > 4+crashes || l.ordered.countRequests(id) > 1+crashes {
			t.Fatalf("after %d crashes, %s had %d attempts, and was delivered %d times", crashes, id, n, l.ordered.countRequests(id))
		}
	}
	first := map[string]int{}
	for i, r := range l.ordered.getRequests("") {
		if _, seen := first[r.id]; !seen {
			first[r.id] = i
		}
	}
	for _, accepted := range l.accepted {
		for i := 1; i < len(accepted); i++ {
			if first[accepted[i]] < first[accepted[i-1]] {
				t.Fatalf("%s came before %s", accepted[i], accepted[i-1])
			}
		}
	}
	t.Logf("%d of %d events had an attempt repeated", repeated, len(ids))
}

// waitForMembers waits until the topic's partitions are shared among n replicas.
func (s *deployment) waitForMembers(n int) {
	s.Helper()
	admin, err := sarama.NewClusterAdminFromClient(connectClient(s, s.kafka, nil))
	requireNoError(s, err)
	waitUntil(s, func() error {
		groups, err := admin.DescribeConsumerGroups([]string{s.getInternalName("backstop")})
		if err != nil {
			return err
		}
		owners := 0
		for _, member := range groups[0].Members {
			var partitionIDs []int
			if json.Unmarshal(member.MemberAssignment, &partitionIDs) == nil && len(partitionIDs) > 0 {
				owners++
			}
		}
		if groups[0].State != "Stable" || len(groups[0].Members) != n || owners != n {
			return fmt.Errorf("the group is %s, with %d owners among %d members", groups[0].State, owners, len(groups[0].Members))
		}
		return nil
	})
}

func TestCleanScalingRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(4))
	l := s.startWorkload()
	for _, n := range []int{3, 1} {
		s.scale(n)
		s.waitForMembers(n)
		l.waitForProgress()
	}
	l.verifyDeliveries(0)
}

func TestKillsABrokerRestartAndScaling(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, startOwnKafka(t, 1), newChannel(4))
	l := s.startWorkload()
	requireNoError(t, s.Kill(t.Context()))
	s.scale(3)
	s.waitForMembers(3)
	l.waitForProgress()
	node := s.kafka.Nodes[0]
	requireNoError(t, node.Kill(t.Context()))
	if status := s.post("refused", ""); status != http.StatusServiceUnavailable {
		t.Errorf("got status %d without a broker", status)
	}
	requireNoError(t, node.Start(t.Context()))
	l.waitForProgress()
	s.waitForMembers(3)
	requireNoError(t, s.Kill(t.Context()))
	s.scale(1)
	s.waitForMembers(1)
	l.verifyDeliveries(3)
}

// A kill that falls between a retry's record and its checkpoint must not start
// a second schedule. Under traffic every kill does.
func TestOneKillCostsAtMostOneAttempt(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(2))
	l := s.startWorkload()
	l.waitForProgress()
	requireNoError(t, s.Kill(t.Context()))
	s.scale(1)
	s.waitForMembers(1)
	l.verifyDeliveries(1)
}

func TestFrozenReplicaIsReplacedAndRejoins(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(4))
	l := s.startWorkload()
	s.scale(2)
	s.waitForMembers(2)
	frozen := s.Replicas()[1]
	requireNoError(t, frozen.Signal(syscall.SIGSTOP))
	s.waitForMembers(1)
	l.waitForProgress()
	requireNoError(t, frozen.Signal(syscall.SIGCONT))
	s.waitForMembers(2)
	l.waitForProgress()
	ids := l.stopAndListIDs()
	l.ordered.waitForRequests(1, ids...)
	l.sink.waitForRequests(1, ids...)
}

func TestDefaultTopicsSurviveNodeFailure(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, startOwnKafka(t, 3), newChannel(4))
	l := s.startWorkload()
	topics := listTopics(t, s.kafka, s.topic.Metadata.Namespace)
	for name, d := range topics {
		if len(topics) != 3 || d.ReplicationFactor != 3 || *d.ConfigEntries["min.insync.replicas"] != "2" {
			t.Errorf("of %d topics, %s is %+v", len(topics), name, d)
		}
	}
	requireNoError(t, s.kafka.Nodes[0].Kill(t.Context()))
	l.waitForProgress()
	l.verifyDeliveries(1)
}

// Partitions move away and back during a wait, and across its end.
func TestWaitsSurviveRebalances(t *testing.T) {
	t.Parallel()
	const wait = 6 * time.Second
	s := newDeployment(t, getSharedKafka(t), newChannel(4))
	held, free := newReceiver(t, fail), newReceiver(t, fail)
	sink := newReceiver(t, accept)
	policy := func(order string) fields {
		return fields{"order": order, "retry": 2, "backoffDelay": "PT6S", "backoffMax": "PT6S", "deadLetterSink": fields{"uri": sink.url}}
	}
	s.apply(s.newSubscriber("held", held, policy("ordered")), s.newSubscriber("free", free, policy("unordered")))
	ids := generateIDs("e", 12)
	for _, id := range ids {
		s.send(id, "", "ce-partitionkey", id)
	}
	for attempt := 1; attempt <= 2; attempt++ {
		held.waitForRequests(attempt, ids...)
		for _, n := range []int{2, 1} {
			s.scale(n)
			s.waitForMembers(n)
		}
	}
	sink.requireExactly(2, ids...)
	for _, sub := range []*receiver{held, free} {
		sub.requireExactly(3, ids...)
		for _, id := range ids {
			if got := sub.getRequests(id); got[1].at.Sub(got[0].at) < wait || got[2].at.Sub(got[1].at) < wait {
				t.Errorf("%s was retried early", id)
			}
		}
	}
}

func TestFailingEventSurvivesRebalanceAndKill(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(1))
	var isHealthy atomic.Bool
	delivered := newReceiver(t, accept)
	sub := newReceiver(t, func(w http.ResponseWriter, id string, _ int) {
		if strings.HasPrefix(id, "bad") && !isHealthy.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		delivered.mu.Lock()
		defer delivered.mu.Unlock()
		delivered.counts[id]++
	})
	s.apply(s.newSubscriber("sub", sub, fields{"retry": 1000, "backoffDelay": "PT0.5S", "backoffMax": "PT1S"}))
	s.send("bad-held", "", "ce-partitionkey", "k")
	s.sendAll("bad-free", "good")
	sub.waitForRequests(1, "bad-held", "bad-free", "good")
	s.scale(2)
	s.waitForMembers(2)
	requireNoError(t, s.Kill(t.Context()))
	isHealthy.Store(true)
	delivered.waitForRequests(1, "bad-held", "bad-free", "good")
}
