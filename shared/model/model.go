// Package model holds resources as the data plane needs them: defaulted,
// validated, inherited and resolved. Manifest files and Kubernetes both
// produce it. A model is immutable once it has been passed to the engine.
package model

import (
	"net/url"
	"time"

	"backstop.dev/shared/filter"
)

// Model is everything that one process serves.
type Model struct {
	Topics []*Topic
}

// Ref names a resource.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// Topic is a Channel or a Broker: one log of events.
type Topic struct {
	Ref
	// UID is metadata.uid. Manifest files seldom have one.
	UID string
	// Broker is true if replies are appended to the same log.
	Broker bool
	// Backend names the backend that stores the log.
	Backend string
	// Settings is that backend's own configuration. It is compared with
	// reflect.DeepEqual, may hold credentials and is never shown.
	Settings any
	// Paths and Hosts are where ingress accepts the topic's events. A host has no port.
	Paths, Hosts []string
	// Deduplication is the topic's deduplicationWindow, or zero for none.
	Deduplication time.Duration
	Subscriptions []*Subscription
}

// Subscription is a Subscription or a Trigger: one cursor on a topic.
type Subscription struct {
	Ref
	// UID is metadata.uid. Manifest files seldom have one.
	UID string
	// Generation is metadata.generation, echoed in status.
	Generation int64
	// Settings is the backend's own configuration, as for a Topic.
	Settings any
	// Filter selects events. Nil matches all.
	Filter     *filter.Filter
	Subscriber Destination
	// Reply is where a Subscription's replies go, or nil to discard them. A
	// Trigger's replies go to its Broker.
	Reply    *Destination
	Delivery Delivery
	// Control is the pause and replay state that the resource declares.
	Control Control
	// ServiceAccount is the identity presented to destinations that have an Audience.
	ServiceAccount string
}

// Destination is where events are sent.
type Destination struct {
	// URL is absolute. It may hold credentials, so show Redacted instead.
	URL string
	// Topic is set for a Channel or Broker in the same model. Events are then
	// appended to it directly, and URL only describes it.
	Topic *Ref
	// CACerts holds PEM certificates to trust beside the system's.
	CACerts  string
	Audience string
}

// Control holds a resource's enabled, startPosition and endPosition. Only a
// change to one of them takes effect, so that an unchanged manifest does not undo a command.
type Control struct {
	Paused bool   `json:"paused,omitempty"`
	Start  string `json:"start,omitempty"`
	End    string `json:"end,omitempty"`
}

// Redacted returns the URL without the parts that can hold credentials: user,
// password and query.
func (d Destination) Redacted() string {
	u, err := url.Parse(d.URL)
	if err != nil {
		return "(malformed URL)"
	}
	u.User, u.RawQuery, u.ForceQuery, u.Fragment = nil, "", false, ""
	return u.String()
}
