package main

import (
	"fmt"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// deliveryDescriptions replace the doc comments of Knative's DeliverySpec, which
// describe Knative's dispatchers and not Backstop.
var deliveryDescriptions = map[string]string{
	"backoffDelay":   "The base delay d of backoffPolicy, in ISO 8601.",
	"backoffPolicy":  "exponential waits d, 2d, 4d and so on; linear waits 0, d, 2d.",
	"deadLetterSink": "The destination of an event that fails permanently. Without one, the event is parked.",
	"format":         "binary or json: the content mode in which events are sent.",
	"retry":          "The maximum number of retries after the first attempt.",
	"retryAfterMax":  "The longest Retry-After that is honoured, in ISO 8601. Gate: delivery-retryafter.",
	"timeout":        "The timeout of one attempt, in ISO 8601. Gate: delivery-timeout.",
}

// defaultDescriptions are for fields without a doc comment, by JSON name.
var defaultDescriptions = map[string]string{
	"cluster": "The cluster that stores the stream.",
	"name":    "The name.",
	"tags":    "The tags that the stream's servers must have.",
	"url":     "The URL.",
}

func replaceDeliveryDescriptions(schema *apiextensions.JSONSchemaProps) {
	for name, property := range schema.Properties {
		property.Description = deliveryDescriptions[name]
		schema.Properties[name] = property
	}
}

// completeDescriptions gives each property of schema a one-line description that
// uses the JSON name. It returns an error for a property that has none.
func completeDescriptions(schema *apiextensions.JSONSchemaProps) error {
	for name, property := range schema.Properties {
		words := strings.Fields(property.Description)
		if len(words) == 0 {
			words = strings.Fields(defaultDescriptions[name])
		}
		switch {
		case name == "metadata":
			continue
		case len(words) == 0:
			return fmt.Errorf("the field %q needs a doc comment, or an entry in defaultDescriptions", name)
		case strings.EqualFold(words[0], name):
			words[0] = name
		}
		property.Description = strings.Join(words, " ")
		schema.Properties[name] = property
	}
	return nil
}
