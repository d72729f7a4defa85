package upgrade

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/serve"
	"backstop.dev/shared/admin"
	"backstop.dev/shared/model"
)

const (
	namespace   = "upgrade"
	stepTimeout = time.Minute
	// malformedBody is the content of a stored record that is not a CloudEvent.
	malformedBody = "not a CloudEvent"
)

// backend describes one of the stored formats.
type backend struct {
	name            string
	channel, broker conformance.Resource
	configMaps      []conformance.Resource
	// firstOffset is the position of a topic's first event.
	firstOffset int
	// hasExactFilterBacklog is true if the backlog of a Trigger with an exact filter
	// never includes events that the filter rejects.
	hasExactFilterBacklog bool
	// startStorage starts any server. dataDirectory is the dispatcher's --data-dir.
	startStorage func(t *testing.T, dataDirectory string) storage
}

// storage accesses a backend's data while no dispatcher runs.
type storage interface {
	getFlags() []string
	appendMalformed(t *testing.T, channelName string)
	save(t *testing.T, directory string)
	restore(t *testing.T, directory string)
}

// deployment is `backstop serve` on one backend, with the resources of the scenarios.
type deployment struct {
	t          *testing.T
	backend    backend
	storage    storage
	subscriber *subscriber
	dispatcher *serve.Dispatcher
	scenarios  []*scenario
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDeployment writes the manifest, and does not start the dispatcher.
func newDeployment(t *testing.T, b backend, scenarios []*scenario) *deployment {
	directory := t.TempDir()
	d := &deployment{t: t, backend: b, scenarios: scenarios, subscriber: startSubscriber(t)}
	d.storage = b.startStorage(t, filepath.Join(directory, "data"))
	flags := append(d.storage.getFlags(), "--resolve", "subscriber="+d.subscriber.url, "--shutdown-timeout", "1s")
	var err error
	d.dispatcher, err = serve.New(directory, flags...)
	requireNoError(t, err)
	t.Cleanup(func() {
		if err := d.dispatcher.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(d.dispatcher.Logs())
		}
	})
	resources := slices.Clone(b.configMaps)
	for _, s := range scenarios {
		resources = append(resources, d.buildTopic(s.topic), d.buildSubscription(s))
	}
	requireNoError(t, d.dispatcher.Apply(t.Context(), resources...))
	return d
}

func (d *deployment) buildTopic(name string) conformance.Resource {
	topic := d.backend.channel
	if name == ordersBroker {
		topic = d.backend.broker
	}
	return topic.Named(namespace, name).WithDelivery(fields{"deduplicationWindow": formatDuration(longWait), "order": "unordered"})
}

func (d *deployment) buildSubscription(s *scenario) conformance.Resource {
	buildDestination := func(path string) fields {
		return fields{"ref": fields{"apiVersion": "v1", "kind": "Service", "name": "subscriber"}, "uri": path}
	}
	resource := d.buildTopic(s.topic).Subscriber(s.name, buildDestination(s.getSubscriberPath())).WithDelivery(s.delivery)
	if s.hasSink {
		resource = resource.WithDelivery(fields{"deadLetterSink": buildDestination(s.getSinkPath())})
	}
	switch {
	case s.filters != nil:
		return resource.With(fields{"filters": s.filters})
	case s.topic == ordersBroker:
		return resource.With(buildTypeFilter(s.group))
	}
	return resource
}

func buildTypeFilter(eventType string) fields {
	return fields{"filter": fields{"attributes": fields{"type": eventType}}}
}

// newStepContext returns a context that ends after stepTimeout.
func (d *deployment) newStepContext() context.Context {
	ctx, cancel := context.WithTimeout(d.t.Context(), stepTimeout)
	d.t.Cleanup(cancel)
	return ctx
}

func (d *deployment) startDispatcher() {
	d.t.Helper()
	ctx := d.newStepContext()
	requireNoError(d.t, d.dispatcher.Scale(ctx, 1))
	for _, s := range d.scenarios {
		requireNoError(d.t, d.dispatcher.WaitReady(ctx, d.buildSubscription(s)))
	}
}

func (d *deployment) stopDispatcher() {
	d.t.Helper()
	requireNoError(d.t, d.dispatcher.Scale(d.newStepContext(), 0))
}

// waitUntil polls check until it returns nil. After stepTimeout it fails with the last error.
func (d *deployment) waitUntil(step string, check func() error) {
	d.t.Helper()
	deadline := time.Now().Add(stepTimeout)
	for err := check(); err != nil; err = check() {
		requireNoError(d.t, d.dispatcher.Replicas()[0].Check())
		if time.Now().After(deadline) {
			d.t.Fatalf("%s:\n%v", step, err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (d *deployment) postEvent(topic string, m message) {
	d.t.Helper()
	url := "http://" + d.dispatcher.Replicas()[0].Ingress + "/" + namespace + "/" + topic
	request, err := http.NewRequestWithContext(d.newStepContext(), http.MethodPost, url, strings.NewReader(m.Body))
	requireNoError(d.t, err)
	for name, value := range m.Headers {
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	requireNoError(d.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	requireNoError(d.t, err)
	if response.StatusCode != http.StatusAccepted {
		d.t.Fatalf("posting %s: status %d, expected 202: %s", m.getID(), response.StatusCode, body)
	}
}

// postEvents posts the events of scenarios from firstIndex on, once for each group.
func (d *deployment) postEvents(scenarios []*scenario, firstIndex func(*scenario) int) {
	d.t.Helper()
	postedGroups := map[string]bool{}
	for _, s := range scenarios {
		if postedGroups[s.group] {
			continue
		}
		postedGroups[s.group] = true
		for index := firstIndex(s); index < len(s.events); index++ {
			d.postEvent(s.topic, s.buildMessage(index))
		}
	}
}

func (d *deployment) postAllEvents(scenarios []*scenario) {
	d.t.Helper()
	d.postEvents(scenarios, func(*scenario) int { return 0 })
}

// fetchReport returns the status and the parked events of a subscription.
func (d *deployment) fetchReport(s *scenario) (r subscriptionReport, err error) {
	ctx := d.t.Context()
	client := admin.Client{Address: d.dispatcher.Replicas()[0].Admin}
	ref := model.Ref{Kind: d.buildSubscription(s).Kind, Namespace: namespace, Name: s.name}
	if r.Status, err = client.GetSubscription(ctx, ref); err != nil {
		return r, err
	}
	for parked, err := range client.ListParked(ctx, ref, admin.Filter{}, "") {
		if err != nil {
			return r, err
		}
		event, err := client.GetParkedEvent(ctx, ref, parked.ID)
		if err != nil {
			return r, err
		}
		r.Parked = append(r.Parked, event)
	}
	return r, nil
}
