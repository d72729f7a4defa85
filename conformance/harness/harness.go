// Package harness is the contract between the conformance suite and an
// implementation. Package conformance exports each of these names too, so an
// implementation imports only that package.
package harness

import (
	"context"
	"testing"
	"time"
)

// Harness connects the suite to an implementation.
type Harness interface {
	Profile() Profile
	// Deploy starts a dispatcher with one replica, and removes it when t ends.
	Deploy(t *testing.T, o Options) Deployment
}

// Profile describes an implementation.
type Profile struct {
	// Channel and Broker are templates. The suite adds a name, a namespace,
	// annotations and spec.delivery.
	Channel, Broker Resource
	// Lacks gives the reason for each capability that the implementation does
	// not have. Cases that need one are skipped with it, and counted by conformance.Run.
	Lacks map[Capability]string
	// Trim deletes a topic's oldest events, as retention would. It may
	// return an edited topic, which the suite applies. If it is nil, the suite
	// posts 40 MB, which is more history than memory keeps.
	Trim func(ctx context.Context, topic Resource) (Resource, error)
	// Exclusive is true where only one Deployment can exist at a time.
	Exclusive bool
	// ReadsManifests is true if each Deployment is a ManifestReader. If it is
	// false, the implementation lacks Manifests without an entry in Lacks.
	ReadsManifests bool
}

// Capability is something that not every implementation can do.
type Capability string

// The capabilities.
const (
	// Extensions is the delivery fields that Knative does not have, with
	// expiry, batch ingress and the stated ingress limits.
	Extensions Capability = "extensions"
	// Operations needs a Deployment that is an Operator.
	Operations Capability = "operations"
	// Durability is surviving the process. It needs a Deployment that is a Supervisor.
	Durability Capability = "durability"
	// Replicas is sharing work among processes. It needs a Supervisor too.
	Replicas Capability = "replicas"
	// Manifests is reading all resources from a file. See Profile.ReadsManifests.
	Manifests Capability = "manifests"
)

// Options are the settings of one Deployment.
type Options struct {
	// MaxHops is the hop limit, or zero for the default of 255.
	MaxHops int
	// Services maps the names of Services, in any namespace, to the URLs that
	// requests for them must reach.
	Services map[string]string
}

// Deployment is a running dispatcher. Many cases call it at once, each in a
// namespace of its own, which Apply creates if need be.
type Deployment interface {
	// Apply creates or replaces resources.
	Apply(ctx context.Context, resources ...Resource) error
	// Admit returns the error with which the resources would be rejected. It applies nothing.
	Admit(ctx context.Context, resources ...Resource) error
	// Delete returns once the resources have stopped working.
	Delete(ctx context.Context, resources ...Resource) error
	// WaitReady returns once the resource, as last applied, is in effect on every
	// replica: it is Ready, or would be but for a pause.
	WaitReady(ctx context.Context, r Resource) error
	// Addresses returns where a Channel or Broker accepts events: at least one
	// address while any replica runs. It is called for each request.
	Addresses(ctx context.Context, r Resource) ([]Address, error)
}

// Address is where events are posted.
type Address struct {
	URL string
	// Host, unless empty, is sent as the Host header.
	Host string
}

// Supervisor controls a Deployment's processes. No other call runs meanwhile,
// apart from Addresses and an Operator's Redrive.
type Supervisor interface {
	// Scale starts replicas, or cleanly stops the newest, until n are running.
	// It returns once they serve. Zero stops the dispatcher.
	Scale(ctx context.Context, n int) error
	// Kill terminates the oldest replica as kill -9 does, and does not replace it.
	Kill(ctx context.Context) error
}

// ManifestReader is a Deployment in which each replica reads all resources from
// a manifest of its own, so that one Apply is one atomic edit.
type ManifestReader interface {
	Supervisor
	// ApplyToReplica replaces applied resources in one replica's manifest, until
	// their next Apply or Delete. Index 0 is the oldest replica. It returns once
	// they are in effect on that replica.
	ApplyToReplica(ctx context.Context, index int, resources ...Resource) error
	// WaitVisible returns once every replica shows the Subscription or Trigger
	// in its status, whether or not it is Ready.
	WaitVisible(ctx context.Context, r Resource) error
	// StartReplica starts a replica and does not wait until it serves. Addresses
	// includes it at once.
	StartReplica(ctx context.Context) error
}

// Operator runs the operator commands on a Subscription or Trigger. A
// change is in effect on every replica when its method returns.
type Operator interface {
	Status(ctx context.Context, r Resource) (Status, error)
	Pause(ctx context.Context, r Resource) error
	Resume(ctx context.Context, r Resource) error
	// Replay moves to the position from. Unless to is empty, it stops there.
	Replay(ctx context.Context, r Resource, from, to string) error
	// Parked lists the first limit parked events, or all for zero.
	Parked(ctx context.Context, r Resource, limit int) ([]Parked, error)
	// Redrive and Purge take the IDs of parked events, or none for all.
	Redrive(ctx context.Context, r Resource, ids ...string) error
	Purge(ctx context.Context, r Resource, ids ...string) error
}

// Status is what an operator sees of a Subscription or Trigger.
type Status struct {
	Paused                   bool
	Backlog, Waiting, Parked int64
	// Message is the human-readable part of the status.
	Message string
	History []Change
}

// Change is one entry of the control history.
type Change struct {
	At time.Time
	// Type is enabled, start or stop.
	Type string
}

// Parked describes an event that failed permanently and was kept.
type Parked struct {
	// ID is what Redrive and Purge take. EventID is the CloudEvent's id.
	ID, EventID string
	Reason      string
	Attempts    int
	// Status is the subscriber's last HTTP status.
	Status int
}
