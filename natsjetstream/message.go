package natsjetstream

import (
	"strconv"
	"strings"
	"time"

	"backstop.dev/shared/backend"
)

// messageID includes the time because a stream that was lost reuses its sequences.
type messageID struct {
	sequence uint64
	storedAt int64
}

// messageMetadata is what the server encodes in a message's ack subject.
type messageMetadata struct {
	messageID
	deliveryCount    int
	consumerSequence uint64
	// unreadCount is the number of messages that the consumer had yet to deliver for the first time.
	unreadCount uint64
}

// parseAckSubject reads both forms of the subject, which end with the delivery count,
// the two sequences, the time and the unread count. Unlike nats.go it does not allocate.
func parseAckSubject(subject string) (messageMetadata, bool) {
	skipCount := 4
	if strings.Count(subject, ".") > 8 {
		skipCount = 6 // a domain and an account come first
	}
	var numbers [5]uint64
	for i := -skipCount; i < len(numbers); i++ {
		var token string
		var err error
		token, subject, _ = strings.Cut(subject, ".")
		if i >= 0 {
			numbers[i], err = strconv.ParseUint(token, 10, 63)
		}
		if err != nil {
			return messageMetadata{}, false
		}
	}
	return messageMetadata{messageID{numbers[1], int64(numbers[3])}, int(max(numbers[0], 1)), numbers[2], numbers[4]}, true
}

// inFlightMessage is a message that the server has delivered to this replica. It is the Handle of its Delivery.
type inFlightMessage struct {
	backend.Delivery
	messageID
	puller *puller
	// formatError is set if a later release wrote the message or its progress record.
	formatError error
	// hasRecord is true if a progress record may exist, and recordSequence is its sequence if that is known.
	hasRecord      bool
	recordSequence uint64
	// unreadCount is that of the message's metadata.
	unreadCount uint64
	// wasLate is true for a native retry that came more than maxNativeLateness after it was due.
	wasLate bool

	// pendingAckTable.mu guards the rest.
	deliveryCount int
	ackSubject    string
	// replyAt is when the table next renews the lease or, if the message is settled, sends its final reply.
	replyAt time.Time
	// hasNakLease is true once a delayed nak has replaced the array's entry.
	hasNakLease bool
	// isTimedByArray is true if the server will redeliver the message at Due without a further reply.
	isTimedByArray bool
	// The final reply of a settled message is an ack if redeliverAt is zero, and otherwise a nak.
	isSettled   bool
	redeliverAt time.Time
}

func (m *inFlightMessage) isFirstAttempt() bool { return m.Progress == backend.Progress{} }
