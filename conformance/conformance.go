// Package conformance is one black-box suite for event dispatchers that read
// Knative Eventing's resources. It sees an implementation only as its users do:
// it applies resources, posts events, and runs subscribers on loopback.
//
// An implementation passes a [Harness] to [Run]:
//
//	func TestConformance(t *testing.T) { conformance.Run(t, myHarness{}) }
//
// The types are defined in package [harness], which the cases import too, and
// which documents each method and field.
package conformance

import (
	"backstop.dev/conformance/harness"
	"backstop.dev/conformance/internal/cases"
)

// Harness connects the suite to an implementation.
//
//	Profile() Profile
//	Deploy(t *testing.T, o Options) Deployment
//
// Deploy starts a dispatcher with one replica, and removes it when t ends.
// See [harness.Harness].
type Harness = harness.Harness

// Profile describes an implementation: its Channel and Broker templates, the
// capabilities that it Lacks, how to Trim a topic, whether a Deployment is
// Exclusive, and whether it ReadsManifests. See [harness.Profile].
type Profile = harness.Profile

// Capability is something that not every implementation can do.
type Capability = harness.Capability

// The capabilities.
const (
	// Extensions is the delivery fields that Knative does not have, with
	// expiry, batch ingress and the stated ingress limits.
	Extensions = harness.Extensions
	// Operations needs a Deployment that is an Operator.
	Operations = harness.Operations
	// Durability is surviving the process. It needs a Deployment that is a Supervisor.
	Durability = harness.Durability
	// Replicas is sharing work among processes. It needs a Supervisor too.
	Replicas = harness.Replicas
	// Manifests is reading all resources from a file. It needs Profile.ReadsManifests,
	// and a Deployment that is a ManifestReader.
	Manifests = harness.Manifests
)

// Options are the settings of one Deployment: MaxHops, and the Services that it
// must resolve. See [harness.Options].
type Options = harness.Options

// Deployment is a running dispatcher. Many cases call it at once, each in a
// namespace of its own.
//
//	Apply(ctx context.Context, resources ...Resource) error
//	Admit(ctx context.Context, resources ...Resource) error
//	Delete(ctx context.Context, resources ...Resource) error
//	WaitReady(ctx context.Context, r Resource) error
//	Addresses(ctx context.Context, r Resource) ([]Address, error)
//
// See [harness.Deployment].
type Deployment = harness.Deployment

// Address is the URL to which events are posted, with an optional Host header.
// See [harness.Address].
type Address = harness.Address

// Supervisor controls a Deployment's processes.
//
//	Scale(ctx context.Context, n int) error
//	Kill(ctx context.Context) error
//
// See [harness.Supervisor].
type Supervisor = harness.Supervisor

// ManifestReader is a Supervisor whose replicas each read a manifest of their own.
//
//	ApplyToReplica(ctx context.Context, index int, resources ...Resource) error
//	WaitVisible(ctx context.Context, r Resource) error
//	StartReplica(ctx context.Context) error
//
// See [harness.ManifestReader].
type ManifestReader = harness.ManifestReader

// Operator runs the operator commands on a Subscription or Trigger.
//
//	Status(ctx context.Context, r Resource) (Status, error)
//	Pause(ctx context.Context, r Resource) error
//	Resume(ctx context.Context, r Resource) error
//	Replay(ctx context.Context, r Resource, from, to string) error
//	Parked(ctx context.Context, r Resource, limit int) ([]Parked, error)
//	Redrive(ctx context.Context, r Resource, ids ...string) error
//	Purge(ctx context.Context, r Resource, ids ...string) error
//
// See [harness.Operator].
type Operator = harness.Operator

// Status is what an operator sees of a Subscription or Trigger: whether it is
// Paused, its Backlog, Waiting and Parked counts, a Message and its History.
// See [harness.Status].
type Status = harness.Status

// Change is one entry of the control history: At and Type. See [harness.Change].
type Change = harness.Change

// Parked describes an event that failed permanently and was kept: ID, EventID,
// Reason, Attempts and Status. See [harness.Parked].
type Parked = harness.Parked

// Resource is a Kubernetes object, with APIVersion, Kind, Metadata, Spec and
// Data. It marshals to the JSON that kubectl takes. Its methods Named, With,
// WithDelivery and Annotated return edited copies, and Subscriber returns a
// Trigger or Subscription. See [harness.Resource].
type Resource = harness.Resource

// Metadata is an object's Name, Namespace, Annotations and Generation.
// See [harness.Metadata].
type Metadata = harness.Metadata

// Fields is a JSON object.
type Fields = map[string]any

// BrokerOfClass returns a template for Profile.Broker.
func BrokerOfClass(class string) Resource { return harness.BrokerOfClass(class) }

// EnvSeed names the environment variable that holds the first seed of the
// randomized cases. The default is 1.
const EnvSeed = cases.EnvSeed
