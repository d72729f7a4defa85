package inmemory_test

import (
	"testing"

	"backstop.dev/inmemory"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backend/backendtest"
)

func TestContract(t *testing.T) {
	backendtest.Run(t, backendtest.Harness{NewStorage: func(*testing.T) func() backend.Backend {
		return func() backend.Backend { return inmemory.New(inmemory.Config{}) }
	}})
}
