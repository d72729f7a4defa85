package natsjetstream

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"backstop.dev/shared/model"
)

// getResourceID returns a subject token that is unique to r.
func getResourceID(r model.Ref) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", r.Kind, r.Namespace, r.Name))
	return hex.EncodeToString(sum[:8])
}

var unsafeNameCharacter = regexp.MustCompile(`[^A-Za-z0-9-]`)

// getStoredName returns r's part in the name of a stream or consumer. The ID
// distinguishes names that were truncated or sanitized.
func getStoredName(r model.Ref) string {
	sanitize := func(s string, maxLength int) string {
		return unsafeNameCharacter.ReplaceAllString(s[:min(len(s), maxLength)], "_")
	}
	return sanitize(r.Namespace, 63) + "_" + sanitize(r.Name, 100) + "_" + getResourceID(r)
}

func getEventStreamName(topic model.Ref) string { return "BACKSTOP_" + getStoredName(topic) }

// getNatssNames returns the stream in which eventing-natss stores a topic, and the
// prefix of that stream's subject.
func getNatssNames(topic model.Ref) (stream, subject string) {
	stream = "KN_"
	if topic.Kind == "Broker" {
		stream = "KN_BROKER_"
	}
	stream += strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(topic.Namespace + "__" + topic.Name))
	return stream, topic.Namespace + "." + topic.Name + "._knative"
}

// getNatssConsumerName returns the durable consumer that eventing-natss creates for s.
func getNatssConsumerName(s *model.Subscription) string {
	name := "KN_SUB_"
	if s.Kind == "Trigger" {
		name = "KN_TRIGGER_"
	}
	return name + strings.ToUpper(unsafeNameCharacter.ReplaceAllString(strings.ReplaceAll(s.UID, "-", ""), ""))
}
