package main

import (
	"slices"
	"strings"

	"backstop.dev/inmemory"
	"backstop.dev/shared/apis"
)

// defaultBackend stores the Channels and Brokers that do not specify a backend.
const defaultBackend = "natsjetstream"

// kinds are the backends' resource kinds, the default first.
var kinds = apis.Kinds{inmemory.Kind}

// registerKind adds a backend's resource kind. Call it from init.
func registerKind(kind *apis.Kind) {
	index := len(kinds)
	if kind.Backend == defaultBackend {
		index = 0
	}
	kinds = slices.Insert(kinds, index, kind)
}

func formatBackendNames() string {
	var names []string
	for _, kind := range kinds {
		names = append(names, kind.Backend)
	}
	return strings.Join(names, ", ")
}
