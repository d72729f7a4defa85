package inmemory

import (
	"strconv"

	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
)

// asyncAnnotation makes Knative's InMemoryChannel answer before it delivers,
// which this backend always does.
const asyncAnnotation = "messaging.knative.dev/async-handler"

// Kind is the InMemoryChannel and the Broker class InMemory.
var Kind = &apis.Kind{
	Backend:       "inmemory",
	Channel:       "InMemoryChannel",
	Versions:      []string{"v1"},
	HostSuffix:    "-kn-channel",
	BrokerClasses: []string{"InMemory"},
	ValidateAnnotations: func(r apis.Resource) *kn.FieldError {
		text, set := r.GetAnnotations()[asyncAnnotation]
		if async, _ := strconv.ParseBool(text); set && !async {
			return kn.ErrGeneric(`can only be "true": an event is answered once it is queued`, apis.AnnotationPath(asyncAnnotation))
		}
		return nil
	},
	// This is no error, because Knative's webhook gives every Broker a config.
	TopicSettings: func(s apis.TopicSource) (any, *kn.FieldError) {
		if s.ConfigRef == nil || s.ConfigRef.Name == apis.BrokerChannelConfigMap {
			return nil, nil
		}
		return nil, kn.ErrGeneric("has no effect: the class InMemory has nothing to configure", "spec.config").At(kn.WarningLevel)
	},
	DescribeWaits: func(model.Delivery) string {
		return "Due times are kept in the process and hold up no other event. Waiting events count towards " +
			"the in-memory backlog limit, and are lost when the process ends."
	},
}
