package model

import (
	"time"

	"backstop.dev/shared/backoff"
)

// Order specifies which events wait for earlier ones.
type Order string

// The values of delivery.order.
const (
	Unordered Order = "unordered"
	Keyed     Order = "keyed"   // in order per partitionkey; keyless events are unordered
	Ordered   Order = "ordered" // keyless events are in order too, per partition
)

// Delivery is a subscription's policy with every default filled in.
type Delivery struct {
	Backoff backoff.Schedule
	// Timeout limits one attempt.
	Timeout time.Duration
	// Structured is true for format: json.
	Structured     bool
	DeadLetterSink *Destination
	// TTL is zero for none.
	TTL time.Duration
	// MaxBatchSize is 1 if events are not batched.
	MaxBatchSize   int
	MaxBatchWait   time.Duration
	Order          Order
	MaxConcurrency int
	// RateLimit is in requests a second, or zero for none.
	RateLimit float64
}

// DefaultDelivery returns the policy of a subscription that sets nothing.
func DefaultDelivery() Delivery {
	return Delivery{
		Backoff:        backoff.Schedule{Retries: 10, Policy: backoff.Exponential, Delay: 200 * time.Millisecond},
		Timeout:        10 * time.Minute,
		MaxBatchSize:   1,
		MaxBatchWait:   100 * time.Millisecond,
		Order:          Unordered,
		MaxConcurrency: 256,
	}
}
