// Package testenv is the environment in which a conformance case runs: its
// namespace on a shared Deployment, its subscribers, its producer, and the
// assertions on them.
package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"backstop.dev/conformance/harness"
)

const (
	// WaitTimeout bounds every wait for a condition. It is long enough for a
	// loaded machine, and does not slow a case that passes.
	WaitTimeout = 90 * time.Second
	// QuietPeriod is how long a case watches for a request that must not arrive.
	// JetStream redelivers an unacknowledged message after 1 s at the earliest,
	// so a shorter period would miss a lost acknowledgement.
	QuietPeriod = 1500 * time.Millisecond
	// MaxConcurrentCases bounds the cases that run at once on one Deployment.
	// They mostly wait, so unlike t.Parallel's limit it ignores the CPU count.
	MaxConcurrentCases = 32
)

// TopicKind is the kind of topic that a case runs on.
type TopicKind string

// The topic kinds.
const (
	Channel TopicKind = "Channel"
	Broker  TopicKind = "Broker"
)

// Context is one run of one case: a namespace on a SharedDeployment.
type Context struct {
	*testing.T
	Deployment *SharedDeployment
	TopicKind  TopicKind
	Namespace  string
	// Topic is the case's Channel or Broker. The first Apply includes it, so a
	// case may change it until then.
	Topic harness.Resource

	// applied lists the resources to delete when the case ends.
	applied []harness.Resource
	serial  atomic.Int64
}

// NewContext returns a Context whose resources are deleted when t ends. Its
// namespace is random, so that it matches nothing that an earlier run stored.
func NewContext(t *testing.T, deployment *SharedDeployment, kind TopicKind) *Context {
	c := &Context{T: t, Deployment: deployment, TopicKind: kind, Namespace: "c" + strings.ToLower(rand.Text()[:9])}
	c.Topic = c.NewTopic("events")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("namespace", c.Namespace)
		}
		ctx, cancel := context.WithTimeout(context.Background(), WaitTimeout)
		defer cancel()
		slices.Reverse(c.applied)
		if err := deployment.Delete(ctx, c.applied...); err != nil {
			t.Errorf("deleting the case's resources: %v", err)
		}
	})
	return c
}

// NextSerial returns a number that is unique within the case.
func (c *Context) NextSerial() int64 { return c.serial.Add(1) }

// HasCapability reports whether the implementation has the capability.
func (c *Context) HasCapability(capability harness.Capability) bool {
	_, missing := c.Deployment.Profile.Lacks[capability]
	return !missing
}

// NewCallContext returns the context for one call of the harness.
func (c *Context) NewCallContext() context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), WaitTimeout)
	c.Cleanup(cancel)
	return ctx
}

// NewTopic returns a topic of the case's kind, without applying it.
func (c *Context) NewTopic(name string) harness.Resource {
	if c.TopicKind == Broker {
		return c.Deployment.Profile.Broker.Named(c.Namespace, name)
	}
	return c.Deployment.Profile.Channel.Named(c.Namespace, name)
}

// NewSubscription returns a Subscription or Trigger of c.Topic, without applying it.
func (c *Context) NewSubscription(subscriber *Endpoint, delivery harness.Fields) harness.Resource {
	return c.Topic.Subscriber(fmt.Sprint("sub-", c.NextSerial()), subscriber.AsDestination()).WithDelivery(delivery)
}

// Subscribe applies a new subscription and returns it.
func (c *Context) Subscribe(subscriber *Endpoint, delivery harness.Fields) harness.Resource {
	c.Helper()
	subscription := c.NewSubscription(subscriber, delivery)
	c.Apply(subscription)
	return subscription
}

// Apply returns once the resources are in effect. The first call includes c.Topic.
func (c *Context) Apply(resources ...harness.Resource) {
	c.Helper()
	if len(c.applied) == 0 {
		resources = append([]harness.Resource{c.Topic}, resources...)
	}
	c.ApplyWithoutWaiting(resources...)
	c.WaitUntilReady(resources...)
}

// ApplyWithoutWaiting applies exactly the given resources, in one edit.
func (c *Context) ApplyWithoutWaiting(resources ...harness.Resource) {
	c.Helper()
	for _, r := range resources {
		if c.findApplied(r) < 0 {
			c.applied = append(c.applied, r)
		}
	}
	c.RequireNoError(c.Deployment.Apply(c.NewCallContext(), resources...), "applying")
}

// WaitUntilReady waits until the resources, as last applied, are in effect.
func (c *Context) WaitUntilReady(resources ...harness.Resource) {
	c.Helper()
	for _, r := range resources {
		c.RequireNoError(c.Deployment.WaitReady(c.NewCallContext(), r), "waiting for "+r.String())
	}
}

// Delete returns once the resource has stopped working.
func (c *Context) Delete(r harness.Resource) {
	c.Helper()
	if index := c.findApplied(r); index >= 0 {
		c.applied = slices.Delete(c.applied, index, index+1)
	}
	c.RequireNoError(c.Deployment.Delete(c.NewCallContext(), r), "deleting "+r.String())
}

// findApplied returns the index of r in c.applied, or -1.
func (c *Context) findApplied(r harness.Resource) int {
	return slices.IndexFunc(c.applied, func(other harness.Resource) bool {
		return other.Kind == r.Kind && other.Metadata.Name == r.Metadata.Name
	})
}
