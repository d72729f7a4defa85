// Package backendtest checks that a backend keeps the contract of package
// backend. It calls the backend directly, with no engine:
//
//	func TestContract(t *testing.T) {
//		backendtest.Run(t, backendtest.Harness{NewStorage: ..., Configure: ...})
//	}
//
// The cases run in parallel, in real time, each on a topic of its own.
package backendtest

import (
	"maps"
	"slices"
	"testing"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// Harness connects the suite to a backend. Only NewStorage is required, and the
// cases that need another field are skipped with that reason.
type Harness struct {
	// NewStorage is called once for each case. Each call of its result stands for a
	// process on that storage. Unless HasReplicas is true, the suite closes one
	// before it makes the next.
	NewStorage func(t *testing.T) (newBackend func() backend.Backend)
	// HasReplicas is true if several processes can use the storage at once.
	HasReplicas bool
	// Configure sets the Settings of a topic, for one partition, and of its subscriptions.
	Configure func(t *testing.T, topic *model.Topic)
	// AppendRecord stores a record in the open topic's log, as another producer
	// would. Attribute names have the prefix ce-, which it changes if it must.
	AppendRecord func(t *testing.T, b backend.Backend, topic *model.Topic, headers map[string]string, value []byte)
	// IssueCredentials creates a new user on the server, and makes the Settings of
	// topic, which Configure has set, connect as that user.
	IssueCredentials func(t *testing.T, topic *model.Topic) Credentials
}

// Credentials are those of one user of a server.
type Credentials struct {
	// Revoke makes the server refuse the user.
	Revoke func()
	// CountConnections returns how many connections the user has open.
	CountConnections func() int
}

// Run runs every case as a subtest.
func Run(t *testing.T, h Harness) {
	for _, group := range []map[string]func(*fixture){logCases, readerCases, retryCases, seekCases, parkedCases, stateCases, storageCases} {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				group[name](newFixture(t, h))
			})
		}
	}
}
