package model

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Position is a startPosition or an endPosition as the user gave it. Exactly
// one field is set.
type Position struct {
	Earliest, Latest bool
	Time             time.Time
	// Offsets maps partitions to offsets. A stream sequence is partition 0.
	Offsets map[int32]int64
}

// ParsePosition reads earliest, latest, an RFC 3339 time, a stream sequence or
// a list of partition:offset.
func ParsePosition(text string) (Position, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "earliest":
		return Position{Earliest: true}, nil
	case "latest":
		return Position{Latest: true}, nil
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return Position{Time: t, Earliest: t.IsZero()}, nil
	}
	if n, err := strconv.ParseUint(text, 10, 62); err == nil {
		return Position{Offsets: map[int32]int64{0: int64(n)}}, nil
	}
	offsets := map[int32]int64{}
	for pair := range strings.SplitSeq(text, ",") {
		partitionText, offsetText, _ := strings.Cut(pair, ":")
		partition, partitionErr := strconv.ParseUint(strings.TrimSpace(partitionText), 10, 31)
		offset, offsetErr := strconv.ParseUint(strings.TrimSpace(offsetText), 10, 62)
		if partitionErr != nil || offsetErr != nil {
			return Position{}, fmt.Errorf("%q is not a position: expected earliest, latest, an RFC 3339 time such as 2027-01-02T15:04:05Z, a sequence number, or partition:offset,partition:offset", text)
		}
		if _, isDuplicate := offsets[int32(partition)]; isDuplicate {
			return Position{}, fmt.Errorf("%q names partition %d twice", text, partition)
		}
		offsets[int32(partition)] = int64(offset)
	}
	return Position{Offsets: offsets}, nil
}
