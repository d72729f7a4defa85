package backend

import (
	"encoding/json"
	"time"
)

// Progress is the engine's record of one event for one cursor. It is zero until
// the first attempt has failed. Its JSON form is part of the stored formats.
type Progress struct {
	// Attempts counts the failed attempts at the current destination.
	Attempts int `json:"attempts,omitempty"`
	// DeadLetter is true once that destination is the dead letter sink.
	DeadLetter bool `json:"deadLetter,omitempty"`
	// Redriven is when the event was last redriven, in Unix milliseconds.
	Redriven int64 `json:"redriven,omitempty"`
	// Failure is the last failure or, for a dead letter, the permanent one.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure describes a failed attempt.
type Failure struct {
	At time.Time `json:"at"`
	// Reason is set if the failure is permanent.
	Reason   Reason `json:"reason,omitempty"`
	Attempts int    `json:"attempts"`
	// Destination is a URL without credentials.
	Destination string `json:"destination,omitempty"`
	// Status is the HTTP status, or 0 if there was no response.
	Status int `json:"status,omitempty"`
	// Response is the start of the response body, or the error's text.
	Response []byte `json:"answer,omitempty"`
	// Sink says why the dead letter sink did not accept a parked event.
	Sink string `json:"sink,omitempty"`
}

// Reason is why an event failed permanently: the value of backstopreason.
type Reason string

// The reasons.
const (
	Exhausted Reason = "exhausted" // no retry is left
	Refused   Reason = "refused"   // a response that is not retried
	Expired   Reason = "expired"
	Looped    Reason = "looped"    // at the hop limit
	Malformed Reason = "malformed" // a stored record that is no CloudEvent
)

// MaxProgressBytes bounds an encoded Progress, so that a backend can reserve space for it.
const MaxProgressBytes = 8 << 10

// IsMalformed reports whether p came from WrapMalformed.
func (p Progress) IsMalformed() bool { return p.Failure != nil && p.Failure.Reason == Malformed }

// Encode returns p as one line of JSON.
func (p Progress) Encode() []byte {
	encoded, _ := json.Marshal(p) // no field can fail
	return encoded
}

// DecodeProgress is the inverse of Encode.
func DecodeProgress(encoded []byte) (p Progress, err error) {
	err = json.Unmarshal(encoded, &p)
	return p, err
}
