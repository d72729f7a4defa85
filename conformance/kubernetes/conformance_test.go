package kubernetes_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kn "knative.dev/pkg/apis"

	"backstop.dev/conformance"
	"backstop.dev/conformance/serve"
)

func TestConformance(t *testing.T) {
	t.Parallel() // with the other cluster's test, and after the rest of this one's
	forEachBackend(t, func(t *testing.T, e *environment, b backend) { conformance.Run(t, harness{e, b}) })
}

// harness drives the suite through the API server.
type harness struct {
	*environment
	backend backend
}

func (h harness) Profile() conformance.Profile {
	// A cluster has one dispatcher Deployment for each backend.
	p := conformance.Profile{Channel: h.backend.channel, Broker: conformance.BrokerOfClass(h.backend.class), Exclusive: true}
	switch h.backend.name {
	case memory.name:
		p.Lacks = map[conformance.Capability]string{
			conformance.Durability: "memory does not survive the process",
			conformance.Replicas:   "the dispatcher is limited to one replica",
		}
	case jetStream.name:
		p.Trim = func(_ context.Context, topic resource) (resource, error) {
			limit := fields{"maxMsgs": 5}
			if topic.Kind != "Broker" {
				return topic.With(fields{"stream": fields{"config": limit}}), nil
			}
			return topic.Annotated("natsjetstream.eventing.knative.dev/config", `{"stream": {"maxMsgs": 5}}`), nil
		}
	case kafka.name:
		p.Trim = h.deleteRecords
	}
	return p
}

// deleteRecords finds the Kafka topic by the name that status pins.
func (h harness) deleteRecords(ctx context.Context, topic resource) (resource, error) {
	o, err := h.getObject(ctx, topic)
	if err != nil {
		return topic, err
	}
	name := o.Status.Annotations["default.topic"]
	return topic, h.kafka.Admin(func(admin sarama.ClusterAdmin) error {
		all, err := admin.ListTopics()
		ends := map[int32]int64{}
		for partition := range all[name].NumPartitions {
			ends[partition] = sarama.OffsetNewest
		}
		return errors.Join(err, admin.DeleteRecords(name, ends))
	})
}

func (h harness) Deploy(t *testing.T, o conformance.Options) conformance.Deployment {
	d := &deployment{harness: h, services: map[string]string{}}
	d.Running = func() (replicas []*serve.Replica) {
		for _, pod := range h.Pods(h.backend.getDeploymentName("dispatcher")) {
			replicas = append(replicas, &serve.Replica{Process: pod.Process, Admin: pod.Address("admin")})
		}
		return replicas
	}
	for name, url := range o.Services {
		d.services[name] = strings.TrimPrefix(url, "http://")
	}
	if o.MaxHops > 0 {
		d.env = []string{fmt.Sprint("BACKSTOP_MAX_HOPS=", o.MaxHops)}
		requireNoError(t, d.Scale(newStepContext(t), 0))
		t.Cleanup(func() { requireNoError(t, d.Scale(newStepContext(t), 0)) })
	}
	requireNoError(t, d.Scale(newStepContext(t), 1))
	return d
}

type deployment struct {
	harness
	serve.Operator
	env      []string
	services map[string]string
	// namespaces holds the function that creates each namespace, and addresses each topic's URL.
	namespaces, addresses sync.Map
}

func (d *deployment) ensureNamespace(ctx context.Context, namespace string) error {
	create, _ := d.namespaces.LoadOrStore(namespace, sync.OnceValue(func() error {
		err := d.createNamespace(ctx, namespace)
		for name, address := range d.services {
			d.Serve(namespace, name, address)
			_, applyErr := d.applyResource(ctx, buildService(namespace, name))
			err = errors.Join(err, applyErr)
		}
		return err
	}))
	return create.(func() error)()
}

func (d *deployment) applyAll(ctx context.Context, resources []resource, dryRun ...string) error {
	for _, r := range resources {
		if err := d.ensureNamespace(ctx, r.Metadata.Namespace); err != nil {
			return err
		}
		if _, err := d.applyResource(ctx, r, dryRun...); err != nil {
			return err
		}
	}
	return nil
}

func (d *deployment) Apply(ctx context.Context, resources ...resource) error {
	return d.applyAll(ctx, resources)
}

func (d *deployment) Admit(ctx context.Context, resources ...resource) error {
	return d.applyAll(ctx, resources, metav1.DryRunAll)
}

func (d *deployment) Delete(ctx context.Context, resources ...resource) error {
	return d.deleteAndWait(ctx, resources...)
}

func (d *deployment) WaitReady(ctx context.Context, r resource) error {
	return pollUntil(ctx, func() error {
		o, err := d.getObject(ctx, r)
		if err != nil {
			return err
		}
		if o.Status.Address != nil {
			d.addresses.Store(r.String(), o.Status.Address.URL)
		}
		return o.checkInEffect()
	})
}

// Addresses follows status.address through its Service to each ready pod.
func (d *deployment) Addresses(_ context.Context, r resource) (addresses []conformance.Address, err error) {
	known, ok := d.addresses.Load(r.String())
	if !ok {
		return nil, fmt.Errorf("%s has had no address", r)
	}
	url := known.(*kn.URL)
	if len(d.Running()) == 0 {
		return nil, nil
	}
	endpoints, err := d.Endpoints(net.JoinHostPort(url.Host, "80"))
	for _, endpoint := range endpoints {
		addresses = append(addresses, conformance.Address{URL: "http://" + endpoint + url.Path, Host: url.Host})
	}
	return addresses, err
}

func (d *deployment) Scale(ctx context.Context, n int) error {
	return d.scaleDispatchers(ctx, d.backend, n, d.env...)
}

func (d *deployment) Kill(ctx context.Context) error {
	return d.Pods(d.backend.getDeploymentName("dispatcher"))[0].Kill(ctx)
}
