// Knative is the benchmarks' baseline: the fanout handler of Knative's
// InMemoryChannel, from its own module, as a process.
//
// It is tuned for speed. Telemetry and logging are off, and it may keep 1,000
// idle connections to one host, where Knative ships with 100.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"os"

	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
	duckv1 "knative.dev/eventing/pkg/apis/duck/v1"
	"knative.dev/eventing/pkg/channel"
	"knative.dev/eventing/pkg/channel/fanout"
	"knative.dev/eventing/pkg/eventingtls"
	"knative.dev/eventing/pkg/kncloudevents"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address that takes events at /NAMESPACE/NAME")
	subscribers := flag.String("subscribers", "", "JSON `file` that holds a channel's spec.subscribers")
	cert := flag.String("cert", "", "PEM `file` with a certificate and its key, to serve TLS")
	flag.Parse()
	handler, err := newHandler(*subscribers)
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: *listen, Handler: handler}
	if *cert != "" {
		log.Fatal(server.ListenAndServeTLS(*cert, *cert))
	}
	log.Fatal(server.ListenAndServe())
}

func newHandler(path string) (http.Handler, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var specs []duckv1.SubscriberSpec
	if err := json.Unmarshal(text, &specs); err != nil {
		return nil, err
	}
	var config fanout.Config
	for _, spec := range specs {
		s, err := fanout.SubscriberSpecToFanoutConfig(spec)
		if err != nil {
			return nil, err
		}
		s.Namespace = "bench"
		config.Subscriptions = append(config.Subscriptions, *s)
	}
	kncloudevents.ConfigureConnectionArgs(&kncloudevents.ConnectionArgs{MaxIdleConns: 1000, MaxIdleConnsPerHost: 1000})
	meters, traces := metricnoop.NewMeterProvider(), tracenoop.NewTracerProvider()
	dispatcher := kncloudevents.NewDispatcher(eventingtls.ClientConfig{}, nil, kncloudevents.WithMeterProvider(meters), kncloudevents.WithTraceProvider(traces))
	return fanout.NewFanoutEventHandler(zap.NewNop(), config, nil, nil, nil, dispatcher, meters, traces,
		channel.ResolveChannelFromPath(channel.ParseChannelFromPath))
}
