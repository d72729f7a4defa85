package admin

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

// metricFamily describes a metric. Label values are resource names or constants, never
// event data, so the number of series is proportional to the number of resources.
type metricFamily struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
}

// resourceLabels avoids "namespace", which Prometheus sets to the pod's namespace on Kubernetes.
var resourceLabels = []string{"resource_kind", "resource_namespace", "resource_name"}

func newResourceMetric(valueType prometheus.ValueType, name, help string, labels ...string) metricFamily {
	return metricFamily{prometheus.NewDesc(name, help, slices.Concat(resourceLabels, labels), nil), valueType}
}

const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue

var (
	buildInfo       = prometheus.NewDesc("backstop_build_info", "Always 1.", []string{"version"}, nil)
	ingressRequests = prometheus.NewDesc("backstop_ingress_requests_total", "Ingress requests, by response status.", []string{"http_response_status_code"}, nil)

	topicReady  = newResourceMetric(gauge, "backstop_topic_ready", "1 if the Channel or Broker can accept events.", "backend")
	topicEvents = newResourceMetric(counter, "backstop_topic_events_total", "Events offered to the Channel or Broker.", "result")

	subscriptionInfo    = newResourceMetric(gauge, "backstop_subscription_info", "Always 1. It names the Channel or Broker.", "topic_kind", "topic_name", "backend")
	subscriptionReady   = newResourceMetric(gauge, "backstop_subscription_ready", "1 if the subscription can deliver, or could if it were not paused.")
	subscriptionPaused  = newResourceMetric(gauge, "backstop_subscription_paused", "1 while delivery is paused.")
	subscriptionFailing = newResourceMetric(gauge, "backstop_subscription_failing", "1 while this replica's latest attempt is a failure.")
	retentionWarning    = newResourceMetric(gauge, "backstop_subscription_retention_warning", "1 while a retention limit is about to remove pending events.")
	backlogEvents       = newResourceMetric(gauge, "backstop_backlog_events", "Events that await their first attempt, over all replicas.")
	waitingEvents       = newResourceMetric(gauge, "backstop_waiting_events", "Events that await a retry, over all replicas.")
	parkedEvents        = newResourceMetric(gauge, "backstop_parked_events", "Events that are parked, over all replicas.")
	lostEvents          = newResourceMetric(counter, "backstop_lost_events_total", "Pending events that a retention limit removed, over all replicas.")
	malformedRecords    = newResourceMetric(counter, "backstop_malformed_records_total", "Stored records that were not CloudEvents.")
	deliveredEvents     = newResourceMetric(counter, "backstop_delivered_events_total", "Events that the subscriber accepted.")
	failedAttempts      = newResourceMetric(counter, "backstop_failed_attempts_total", "Failed attempts, counted for each event.")
	replyEvents         = newResourceMetric(counter, "backstop_reply_events_total", "Replies that were forwarded.")
	permanentFailures   = newResourceMetric(counter, "backstop_given_up_events_total", "Events that failed permanently.", "reason")
	deadLetters         = newResourceMetric(counter, "backstop_dead_letters_total", "Events that failed permanently, by destination.", "destination")

	// Knative's kn.eventing.dispatch.*, as its Prometheus exporter spells them.
	inFlightRequests = newResourceMetric(gauge, "kn_eventing_dispatch_in_flight_requests", "Requests to the subscriber that await a response.")
	dispatchDuration = newResourceMetric(prometheus.UntypedValue, "kn_eventing_dispatch_duration_seconds", "The time that requests to the subscriber took.",
		"response_code_class", "kn_broker_namespace", "kn_broker_name", "kn_channel_namespace", "kn_channel_name")
)

func newMetricsHandler(o Options) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{o}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8, ErrorHandling: promhttp.ContinueOnError})
}

// collector reads the engine's counters at scrape time, so metrics add no work to a delivery.
type collector struct{ Options }

// Describe sends nothing. That makes the collector unchecked, so registering it collects nothing.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(buildInfo, gauge, 1, c.Version)
	if c.ResponseCounts != nil {
		for status, n := range c.ResponseCounts() {
			out <- prometheus.MustNewConstMetric(ingressRequests, counter, float64(n), strconv.Itoa(status))
		}
	}
	for _, t := range describeTopics(context.Background(), c.Engine.Topics()...) {
		topic := seriesWriter{out, t.Ref}
		topic.writeBool(topicReady, t.Ready, t.Backend)
		topic.writeValue(topicEvents, t.Counts.Accepted, "accepted")
		topic.writeValue(topicEvents, t.Counts.Full, "full")
		topic.writeValue(topicEvents, t.Counts.Failed, "failed")
		for _, s := range t.Subscriptions {
			subscription := seriesWriter{out, s.Ref}
			subscription.writeBool(subscriptionInfo, true, t.Kind, t.Name, t.Backend)
			subscription.writeSummary(s)
			if running := c.Engine.Subscription(s.Ref); running != nil {
				subscription.writeDurations(running)
			}
		}
	}
}

// seriesWriter sends the metrics of one resource.
type seriesWriter struct {
	out chan<- prometheus.Metric
	ref model.Ref
}

func (s seriesWriter) buildLabels(extra ...string) []string {
	return append([]string{s.ref.Kind, s.ref.Namespace, s.ref.Name}, extra...)
}

func (s seriesWriter) writeValue(f metricFamily, n uint64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(f.desc, f.valueType, float64(n), s.buildLabels(labels...)...)
}

func (s seriesWriter) writeBool(f metricFamily, value bool, labels ...string) {
	var n uint64
	if value {
		n = 1
	}
	s.writeValue(f, n, labels...)
}

func (s seriesWriter) writeSummary(sub Summary) {
	s.writeBool(subscriptionReady, sub.Ready && sub.State != engine.Blocked)
	s.writeBool(subscriptionPaused, sub.Paused)
	s.writeBool(subscriptionFailing, !sub.FailingSince.IsZero())
	s.writeValue(inFlightRequests, uint64(sub.InFlight))
	c := sub.Counts
	s.writeValue(deliveredEvents, c.Delivered)
	s.writeValue(failedAttempts, c.Failed)
	s.writeValue(replyEvents, c.Replies)
	s.writeValue(permanentFailures, c.Exhausted, string(backend.Exhausted))
	s.writeValue(permanentFailures, c.Refused, string(backend.Refused))
	s.writeValue(permanentFailures, c.Expired, string(backend.Expired))
	s.writeValue(permanentFailures, c.Looped, string(backend.Looped))
	s.writeValue(deadLetters, c.DeadLettered, "sink")
	s.writeValue(deadLetters, c.Parked, "parked")
	// Omit these series when Stats fails: a false zero would resolve an alert.
	if stored := sub.Stored; stored != nil {
		for f, n := range map[metricFamily]int64{backlogEvents: stored.Backlog, waitingEvents: stored.Waiting, parkedEvents: stored.Parked, lostEvents: stored.Lost, malformedRecords: stored.Malformed} {
			s.writeValue(f, uint64(max(n, 0)))
		}
		s.writeBool(retentionWarning, stored.Warning != "")
	}
}

func (s seriesWriter) writeDurations(sub *engine.Subscription) {
	topic := sub.Topic().Spec()
	parent := []string{"", "", topic.Namespace, topic.Name}
	if topic.Broker {
		parent = []string{topic.Namespace, topic.Name, "", ""}
	}
	for statusClass, h := range sub.GetDurations() {
		buckets, total := make(map[float64]uint64, len(engine.DurationBuckets)), uint64(0)
		for i, n := range h.Buckets {
			total += n
			if i < len(engine.DurationBuckets) {
				buckets[engine.DurationBuckets[i].Seconds()] = total
			}
		}
		class := strconv.Itoa(statusClass) + "xx"
		if statusClass == 0 {
			class = "none"
		}
		if total > 0 {
			s.out <- prometheus.MustNewConstHistogram(dispatchDuration.desc, total, h.Sum.Seconds(), buckets, append(s.buildLabels(class), parent...)...)
		}
	}
}
