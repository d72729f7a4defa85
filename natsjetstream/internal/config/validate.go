package config

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	kn "knative.dev/pkg/apis"
)

// StateStreamPrefix begins the name of every state stream, so no event stream may have it.
const StateStreamPrefix = "BACKSTOP-SIDE_"

// The reasons for which a setting is refused.
const (
	WorkQueueUnsupported  = "work-queue retention gives each event to one consumer, but every subscription must get it: use Limits or Interest"
	NoAckUnsupported      = "with noAck the server does not say whether it stored an event, which a 202 promises"
	DeploymentUnsupported = "is not supported: one dispatcher serves every namespace, so edit its Deployment"
)

var streamNamePattern = regexp.MustCompile(`^[^\s.*>/\\\pC]+$`)

// validator collects field errors.
type validator struct{ errs *kn.FieldError }

func (v *validator) require(ok bool, field, message string) {
	if !ok {
		v.errs = v.errs.Also(kn.ErrGeneric(message, field))
	}
}

func (v *validator) requireOneOf(field, value string, choices ...string) {
	v.require(value == "" || slices.Contains(choices, value), field, "must be one of "+strings.Join(choices, ", "))
}

func (v *validator) requireSubject(field, value string) {
	v.require(server.IsValidSubject(value), field, strconv.Quote(value)+" is not a NATS subject")
}

func (v *validator) requireStreamName(field, value string) {
	v.require(len(value) <= 200 && streamNamePattern.MatchString(value) && !strings.HasPrefix(value, StateStreamPrefix), field, `must be a stream's name: up to 200 characters, without spaces or any of . * > / \`)
}

func (s StreamConfig) validate() *kn.FieldError {
	var v validator
	v.require(s.Retention != "Work", "retention", WorkQueueUnsupported)
	if s.Retention != "Work" {
		v.requireOneOf("retention", s.Retention, "Limits", "Interest")
	}
	v.requireOneOf("discard", s.Discard, "Old", "New")
	v.requireOneOf("storage", s.Storage, "File", "Memory")
	v.require(!s.NoAck, "noAck", NoAckUnsupported)
	v.require(s.Replicas >= 0 && s.Replicas <= server.StreamMaxReplicas, "replicas", "must be from 1 to 5")
	for field, limit := range map[string]int64{"maxConsumers": int64(s.MaxConsumers), "maxMsgs": s.MaxMsgs, "maxBytes": s.MaxBytes, "maxMsgSize": int64(s.MaxMsgSize)} {
		v.require(limit >= -1, field, "must be positive, or -1 for no limit")
	}
	for field, d := range map[string]time.Duration{"maxAge": s.MaxAge.Duration, "duplicateWindow": s.DuplicateWindow.Duration} {
		v.require(d == 0 || d >= 100*time.Millisecond, field, "must be at least 100ms")
	}
	for i, subject := range s.AdditionalSubjects {
		v.requireSubject("additionalSubjects["+strconv.Itoa(i)+"]", subject)
	}
	for i, source := range s.Sources {
		v.requireStreamName("sources["+strconv.Itoa(i)+"].name", source.Name)
	}
	if s.Mirror != nil {
		v.requireStreamName("mirror.name", s.Mirror.Name)
		v.require(len(s.Sources)+len(s.AdditionalSubjects) == 0, "mirror", "a mirror can have no sources or additionalSubjects")
	}
	return v.errs
}

// Validate checks the fields of t.
func (t ConsumerTemplate) Validate() *kn.FieldError {
	var v validator
	v.requireOneOf("deliverPolicy", t.DeliverPolicy, DeliverAll, DeliverLast, DeliverNew, DeliverBySequence, DeliverByTime)
	v.requireOneOf("replayPolicy", t.ReplayPolicy, "Instant", ReplayOriginal)
	v.require((t.DeliverPolicy == DeliverBySequence) == (t.OptStartSeq > 0), "optStartSeq", "goes with deliverPolicy: "+DeliverBySequence+", and each needs the other")
	v.require((t.DeliverPolicy == DeliverByTime) == (t.OptStartTime != nil), "optStartTime", "goes with deliverPolicy: "+DeliverByTime+", and each needs the other")
	v.require(t.AckWait.Duration == 0 || t.AckWait.Duration >= time.Second && t.AckWait.Duration <= 24*time.Hour, "ackWait", "must be from 1s to 24h")
	v.require(t.MaxDeliver == 0 || t.MaxDeliver == -1, "maxDeliver", "is not supported, as the server would drop the event: set delivery.retry")
	v.require(t.RateLimitBPS == 0, "rateLimitBPS", "is not supported by pull consumers: set delivery.rateLimit")
	v.require(t.ConsumerType == "" || t.ConsumerType == "Pull", "consumerType", "can only be Pull, as a dispatcher takes only the events that it can send: remove the field")
	v.require(t.MaxAckPending >= -1, "maxAckPending", "must be positive, or -1 for no limit")
	v.require(t.FetchBatchSize >= 0, "fetchBatchSize", "must not be negative")
	v.require(t.FetchMaxWait.Duration == 0 || t.FetchMaxWait.Duration >= 10*time.Millisecond && t.FetchMaxWait.Duration <= time.Hour, "fetchMaxWait", "must be from 10ms to 1h")
	percent, err := strconv.ParseUint(strings.TrimSuffix(cmp.Or(t.SampleFrequency, "0"), "%"), 10, 8)
	v.require(err == nil && percent <= 100, "sampleFrequency", "must be a percentage from 0 to 100")
	if t.FilterSubject != "" {
		v.requireSubject("filterSubject", t.FilterSubject)
	}
	return v.errs
}

// Validate checks s and, unless stored is nil, that no immutable field differs from it.
func (s Stream) Validate(stored *Stream) *kn.FieldError {
	v := validator{s.Config.validate().ViaField("config")}
	if s.OverrideName != "" {
		v.requireStreamName("overrideName", s.OverrideName)
	}
	if stored != nil {
		v.require(stored.OverrideName == s.OverrideName, "overrideName", "cannot change")
		v.require(storageTypes[stored.Config.Storage] == storageTypes[s.Config.Storage], "config.storage", "cannot change")
	}
	return v.errs
}
