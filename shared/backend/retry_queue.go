package backend

import "context"

// Queue names one of a cursor's three sources of deliveries.
type Queue uint8

const (
	// LogQueue is the log itself, which a LogReader reads.
	LogQueue Queue = iota
	// Retries is the RetryQueue of events for the subscriber.
	Retries
	// DeadLetters is the RetryQueue of events for the dead letter sink. It is
	// separate so that a hung sink delays no retry.
	DeadLetters
	// QueueCount is the number of queues.
	QueueCount
)

// RetryQueue stores events until they are due. Until then they take no memory
// in the dispatcher, unless the backend is Volatile.
type RetryQueue interface {
	// Enqueue stores each delivery's Event, Progress, Due, Epoch, Partition and
	// Offset, and only then settles it with the Reader that returned it. A crash can
	// thus repeat an event, but not lose it. A delivery with no Handle comes from no
	// Reader, and needs none to be open.
	Enqueue(ctx context.Context, deliveries []*Delivery) error
	// OpenReader opens the queue's one Reader in this process. It returns each event
	// no earlier than MaxLead before its Due, and as soon after as it can. The engine
	// opens the Reader of DeadLetters only once the subscription has had a sink.
	OpenReader(ctx context.Context, o ReadOptions) (Reader, error)
	// Scan calls yield for each event that was enqueued and is neither settled nor
	// superseded, in any order, until yield returns false. It streams, and the
	// deliveries have no Handle. An event that moves meanwhile may be missed or repeated.
	Scan(ctx context.Context, yield func(*Delivery) bool) error
}
