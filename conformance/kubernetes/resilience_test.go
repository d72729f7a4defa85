package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestKillingTheLeaderLosesNothing(t *testing.T) {
	e := getSharedEnvironment(t, jetStream)
	n := e.newTenant(t)
	sub, addedSink := n.startSink(http.StatusAccepted), n.startSink(http.StatusAccepted)
	channel := n.withName(jetStream.channel, "c")
	kept, deleted := channel.Subscriber("kept", sub.getDestination()), channel.Subscriber("deleted", unreachableDestination)
	n.applyAndWait(channel, kept, deleted)
	address := n.waitForAddress(channel)

	// The one pod of each controller has reconciled them, so it is the leader.
	for _, deployment := range []string{"backstop-core-controller", jetStream.getDeploymentName("controller")} {
		leader := e.Pods(deployment)[0]
		follower, err := e.startPod(newStepContext(t), deployment)
		requireNoError(t, err)
		if strings.Contains(e.Logs(follower.Name)[follower.Name], "leading") {
			t.Errorf("%s and %s are both leaders", follower.Name, leader.Name)
		}
		requireNoError(t, leader.Kill(newStepContext(t)))
	}
	added := channel.Subscriber("added", addedSink.getDestination())
	n.apply(added, kept.WithDelivery(fields{"maxConcurrency": 3}))
	requireNoError(t, e.getClient(deleted).Delete(t.Context(), deleted.Metadata.Name, metav1.DeleteOptions{}))
	sent := 0
	n.waitForObject(added, func(o object) error {
		n.assertResponse(http.StatusAccepted, address, fmt.Sprint("e", sent), "")
		sent++
		return o.checkCondition("Ready=True")
	})
	n.waitForConditions(kept, "Ready=True")
	waitUntil(t, func() error { return e.checkAbsent(t.Context(), deleted) })
	n.sendEvents(channel, "after")
	addedSink.waitForRequests("after", 1)
	for i := range sent {
		if got := len(sub.waitForRequests(fmt.Sprint("e", i), 1)); got != 1 {
			t.Errorf("event %d of %d arrived %d times", i, sent, got)
		}
	}
}

func TestAThousandTriggers(t *testing.T) {
	const count = 1000
	e := getSharedEnvironment(t, jetStream)
	n := e.newTenant(t)
	sub, broker := n.startSink(http.StatusAccepted), n.newBroker(jetStream, "b")
	n.applyAndWait(broker)
	triggers := e.getClient(broker.Subscriber("", nil))
	// The limit is generous because machines are busy. The time is logged.
	ctx, cancel := context.WithTimeout(context.Background(), 4*stepTimeout)
	defer cancel()
	startedAt := time.Now()
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range count {
		creating.Go(func() error {
			name := fmt.Sprint("t", i)
			_, err := e.applyResource(ctx, broker.Subscriber(name, sub.getDestination()).With(fields{"filter": fields{"attributes": fields{"type": name}}}))
			return err
		})
	}
	requireNoError(t, creating.Wait())
	requireNoError(t, pollUntil(ctx, func() error {
		time.Sleep(time.Second) // a listing is expensive
		list, err := triggers.List(ctx, metav1.ListOptions{})
		for i := 0; err == nil && i < count; i++ {
			var o object
			if o, err = decodeObject(&list.Items[i]); err == nil {
				err = o.checkCondition("Ready=True")
			}
		}
		return err
	}))
	t.Logf("%d Triggers were Ready %.1f s after the first was applied", count, time.Since(startedAt).Seconds())
	for _, id := range []string{"t0", "t500", "t999"} {
		n.sendEvents(broker, id)
		sub.waitForRequests(id, 1)
	}
	sub.assertRequestCount("t0", 1)

	requireNoError(t, e.deleteAndWait(ctx, broker))
	requireNoError(t, triggers.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	requireNoError(t, pollUntil(ctx, func() error {
		list, err := triggers.List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil && len(list.Items) > 0 {
			err = fmt.Errorf("the Trigger %s still exists", list.Items[0].GetName())
		}
		return err
	}))
	n.waitForStoredNames(jetStream, n.namespace)
}

// testAPIServerOutage must be an environment's last test, since its informers reconnect slowly.
func testAPIServerOutage(t *testing.T, e *environment, b backend) {
	n := e.newTenant(t)
	sub, broker := n.startSink(http.StatusInternalServerError), n.newBroker(b, "b")
	target := buildService(n.namespace, "target")
	e.Serve(n.namespace, "target", sub.Listener.Addr().String())
	n.apply(target)
	trigger := broker.Subscriber("t", fields{"ref": buildReference(target)}).WithDelivery(fields{"retry": 1000}).Annotated(annotationPrefix+"backoffMax", "PT0.2S")
	n.applyAndWait(broker, trigger)
	address := n.waitForAddress(broker)
	n.sendEvents(broker, "waiting")
	sub.waitForRequests("waiting", 1)

	e.logSnapshot = e.Logs("backstop-")
	requireNoError(t, e.KillAPIServer())
	sub.status.Store(http.StatusAccepted)
	// 13 s is longer than a controller keeps its lease, and than anything is cached.
	for i, startedAt := 0, time.Now(); time.Since(startedAt) < 13*time.Second; i++ {
		n.assertResponse(http.StatusAccepted, address, fmt.Sprint("e", i), "")
		sub.waitForRequests(fmt.Sprint("e", i), 1)
		time.Sleep(100 * time.Millisecond)
	}
	sub.assertRequestCount("waiting", len(sub.waitForRequests("waiting", 2)))

	requireNoError(t, e.StartAPIServer(newStepContext(t)))
	waitUntil(t, func() error {
		return n.patch(trigger, `{"metadata": {"annotations": {"`+annotationPrefix+`enabled": "false"}}}`)
	})
	// An informer may back off twice, for up to a minute each time.
	ctx, cancel := context.WithTimeout(t.Context(), 3*stepTimeout)
	defer cancel()
	requireNoError(t, pollUntil(ctx, func() error {
		o, err := e.getObject(ctx, trigger)
		return errors.Join(err, o.checkCondition("Enabled=False"))
	}))
}
