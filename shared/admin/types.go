// Package admin is a dispatcher's operator interface: health, metrics, a JSON API and the
// console, with a client for the API. openapi.yaml describes the API.
package admin

import (
	"net/http"
	"time"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

// Overview is everything that a dispatcher serves.
type Overview struct {
	Version string    `json:"version"`
	Time    time.Time `json:"time"`
	Topics  []Topic   `json:"topics"`
}

// Names lists the resources. Building it calls no backend.
type Names struct {
	Topics        []model.Ref `json:"topics"`
	Subscriptions []model.Ref `json:"subscriptions"`
}

// Topic is a Channel or a Broker.
type Topic struct {
	model.Ref
	Backend string   `json:"backend"`
	Paths   []string `json:"paths"`
	Ready   bool     `json:"ready"`
	// Message explains why it is not ready.
	Message       string             `json:"message,omitempty"`
	Counts        engine.TopicCounts `json:"counts"`
	Subscriptions []Summary          `json:"subscriptions"`
}

// Summary is a Subscription or Trigger as lists show it.
type Summary struct {
	model.Ref
	Topic model.Ref `json:"topic"`
	// Subscriber is a URL without credentials.
	Subscriber string `json:"subscriber"`
	// Generation is that of the spec in effect in this replica.
	Generation int64        `json:"generation"`
	State      engine.State `json:"state"`
	// Ready is true once the last spec is in effect, even if it is paused.
	Ready  bool `json:"ready"`
	Paused bool `json:"paused"`
	// Message joins everything that is wrong, apart from failed attempts.
	Message string `json:"message,omitempty"`
	// Stored is nil if the backend's Stats call failed.
	Stored *Stored `json:"stored,omitempty"`

	// The remaining fields cover only this replica.
	InFlight     int           `json:"inFlight"`
	Counts       engine.Counts `json:"counts"`
	FailingSince time.Time     `json:"failingSince,omitzero"`
	LastFailure  *Attempt      `json:"lastFailure,omitempty"`
	// NextRetry is the earliest retry still to come among the recent failures.
	NextRetry time.Time `json:"nextRetry,omitzero"`
}

// Stored counts a subscription's events over all replicas, as backend.Stats does.
type Stored struct {
	Backlog   int64  `json:"backlog"`
	PastEnd   int64  `json:"pastEnd"`
	Waiting   int64  `json:"waiting"`
	Parked    int64  `json:"parked"`
	Lost      int64  `json:"lost"`
	Malformed int64  `json:"junk"`
	Warning   string `json:"warning,omitempty"`
}

// Subscription is a Subscription or Trigger in full.
type Subscription struct {
	Summary
	Conditions []engine.Condition `json:"conditions"`
	// Filter is the filter's source as JSON.
	Filter   string   `json:"filter,omitempty"`
	Reply    string   `json:"reply,omitempty"`
	Delivery Delivery `json:"delivery"`
	// End is the current end position, and Replay is the last cursor move.
	End    string         `json:"end,omitempty"`
	Replay *engine.Replay `json:"replay,omitempty"`
	// StartApplied is the resource's last startPosition that took effect.
	StartApplied string                `json:"startApplied,omitempty"`
	History      []engine.HistoryEntry `json:"history"`
	// Failures holds this replica's most recent ones, newest first.
	Failures []Attempt `json:"failures"`
}

// Seconds is a duration in JSON.
type Seconds float64

// Delivery is the policy in effect. A zero limit is none.
type Delivery struct {
	Retry          int     `json:"retry"`
	BackoffPolicy  string  `json:"backoffPolicy"`
	BackoffDelay   Seconds `json:"backoffDelay"`
	BackoffMax     Seconds `json:"backoffMax"`
	BackoffJitter  int     `json:"backoffJitter"`
	Timeout        Seconds `json:"timeout"`
	TTL            Seconds `json:"ttl"`
	DeadLetterSink string  `json:"deadLetterSink,omitempty"`
	MaxBatchSize   int     `json:"maxBatchSize"`
	Order          string  `json:"order"`
	MaxConcurrency int     `json:"maxConcurrency"`
	RateLimit      float64 `json:"rateLimit"`
	// Waits samples the schedule until well after it stops growing.
	Waits []Wait `json:"waits"`
	// Total and UncappedTotal sum the waits of every retry.
	Total         Seconds `json:"total"`
	UncappedTotal Seconds `json:"uncappedTotal"`
}

// Wait is the wait before one retry, with and without backoffMax.
type Wait struct {
	Retry    int     `json:"retry"`
	Capped   Seconds `json:"capped"`
	Uncapped Seconds `json:"uncapped"`
}

// Failure identifies an event that failed, and the cause.
type Failure struct {
	EventID     string    `json:"eventID"`
	EventType   string    `json:"eventType"`
	EventSource string    `json:"eventSource"`
	At          time.Time `json:"at"`
	// Reason is set once the event has failed permanently.
	Reason      string `json:"reason,omitempty"`
	Attempts    int    `json:"attempts"`
	Destination string `json:"destination,omitempty"`
	// Status is the HTTP status, or 0 if there was no response.
	Status int `json:"status"`
	// Response is the start of the body, or the error's text.
	Response string `json:"answer,omitempty"`
}

// Attempt is a recent attempt that failed.
type Attempt struct {
	Failure
	Stage   engine.Stage `json:"stage"`
	RetryAt time.Time    `json:"retryAt,omitzero"`
}

// Parked describes a stored event that failed permanently.
type Parked struct {
	// ID identifies the parked event in the API. It is not the CloudEvent's id.
	ID string `json:"id"`
	Failure
	Accepted time.Time `json:"accepted,omitzero"`
	// Bytes is the size of its data.
	Bytes int `json:"bytes"`
	// Sink explains why delivery to the dead letter sink failed.
	Sink string `json:"sink,omitempty"`
}

// ParkedEvent is a parked event with its content.
type ParkedEvent struct {
	Parked
	Attributes map[string]string `json:"attributes"`
	Data       []byte            `json:"data,omitempty"`
}

// ParkedPage is part of a listing. It may be short, or empty, and still have a Next.
type ParkedPage struct {
	Items []Parked `json:"items"`
	// Next is the "after" of the next page, or empty at the end.
	Next string `json:"next,omitempty"`
}

// Filter selects parked events. Each field that is set must match.
type Filter struct {
	// Since and Until are inclusive bounds on the time of the permanent failure.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Type is the event's type, or a prefix and then *.
	Type string `json:"type,omitempty"`
	// Status is a code such as 503, a class such as 5xx, or none.
	Status string `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Selection is the parked events to redrive or purge: IDs, or All that match Filter.
type Selection struct {
	IDs    []string `json:"ids,omitempty"`
	All    bool     `json:"all,omitempty"`
	Filter Filter   `json:"filter,omitzero"`
	// Continue is the continuation token from the previous Step.
	Continue string `json:"continue,omitempty"`
}

// Step is the result of about a second's work on a Selection.
type Step struct {
	Count int `json:"count"`
	// Missing holds the IDs that are not parked.
	Missing []string `json:"missing,omitempty"`
	// Continue is empty once the work is done.
	Continue string `json:"continue,omitempty"`
}

// Window is the positions of a replay. An empty To removes any end.
type Window struct {
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Orphans is what backends keep for resources that are no longer served.
type Orphans struct {
	Items []engine.Orphan `json:"items"`
	// Private names the backends whose storage only this process uses. Items on other backends
	// may be served by another dispatcher.
	Private []string `json:"private,omitempty"`
	// Message names the backends whose listing failed.
	Message string `json:"message,omitempty"`
}

// Problem is an error response (RFC 9457), and the error that Client returns for one.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *Problem) Error() string { return p.Detail }

func newProblem(status int, detail string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}
