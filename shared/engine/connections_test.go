package engine_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"backstop.dev/shared/model"
)

// sendBurst posts 256 events that get no response, and counts the requests by when they arrive.
func (f *fixture) sendBurst(topic string) map[time.Duration]int {
	var ids []string
	for i := range 256 {
		ids = append(ids, strconv.Itoa(i))
	}
	f.respondWith(noResponse)
	f.resetClock()
	f.must(f.post(topic, strings.Join(ids, " "), 0))
	time.Sleep(5 * time.Second)
	countByTime := map[time.Duration]int{}
	for _, a := range f.takeRequests() {
		countByTime[a.at]++
	}
	return countByTime
}

func setUnordered(_ *model.Subscription, d *model.Delivery) { d.Order = model.Unordered }

func TestBurstConnectsInWavesAndADeadHostDelaysNoOther(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.apply(newChannel("stuck", newSubscription("dead", setUnordered)), newChannel("c", newSubscription("far", setUnordered)))
		f.sendBurst("stuck")
		countByTime := f.sendBurst("c")
		for wave := range time.Duration(4) {
			if countByTime[(wave+1)*100*time.Millisecond] != 64 {
				t.Fatalf("requests by time: %v, expected 64 every 100 ms", countByTime)
			}
		}
	})
}

func TestHungSubscribersLeaveOpenFilesForOthers(t *testing.T) {
	runTest(t, func(f *fixture) {
		f.options.OpenFiles = 800
		f.restart()
		f.apply(newChannel("a", newSubscription("a", setUnordered)), newChannel("b", newSubscription("b", setUnordered)), newChannel("c", newSubscription("c", setUnordered)))
		requests := func(topic string) (n int) {
			for _, count := range f.sendBurst(topic) {
				n += count
			}
			return n
		}
		// The second passes half of the files by at most those that connect at once.
		if a, b, c := requests("a"), requests("b"), requests("c"); a != 256 || a+b < 400 || a+b > 400+64 || c != 800/4/3 {
			t.Errorf("the subscribers got %d, %d and %d requests", a, b, c)
		}
	})
}

func TestHungSubscribersHoldBoundedBytesAndStarveNoOther(t *testing.T) {
	runTest(t, func(f *fixture) {
		var subscriptions []*model.Subscription
		for name := range strings.FieldsSeq("a b c d e f") {
			subscriptions = append(subscriptions, newSubscription(name, nil))
		}
		f.start(subscriptions...)
		f.setResponder(func(r request) (int, string) { return map[string]int{"a": http.StatusOK}[r.host], "" })
		f.must(f.post("c", strings.Repeat("1 ", 100), 500_000))
		time.Sleep(time.Second)
		hungCount := len(f.takeRequests()) - 100
		if f.getStats("a").Backlog != 0 || hungCount*500_000 > 80<<20 {
			t.Errorf("%d requests are hung, and the healthy subscriber has %+v", hungCount, f.getStats("a"))
		}
	})
}
