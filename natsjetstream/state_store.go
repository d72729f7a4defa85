package natsjetstream

import (
	"context"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/natsjetstream/internal/client"
	"backstop.dev/shared/backend"
)

const (
	// topicStoreID is the ID of a log's store. That of a cursor's store is the cursor's ID.
	topicStoreID = "topic"
	// The backend's own keys.
	routesKey   = "routes"
	positionKey = "position"
)

// stateStore implements backend.StateStore. Each key is a subject of the state
// stream with one message, whose sequence is the revision.
type stateStore struct {
	log     *topicLog
	id      string
	changed chan struct{}
}

func newStateStore(l *topicLog, id string) *stateStore {
	return &stateStore{log: l, id: id, changed: make(chan struct{}, 1)}
}

// Get implements backend.StateStore.
func (s *stateStore) Get(ctx context.Context, key string) ([]byte, backend.Revision, error) {
	m, err := s.log.state.handle.Load().GetLastMsgForSubject(ctx, s.log.state.getValueSubject(s.id, key))
	if err != nil {
		return nil, 0, s.log.explainError(ignoreError(err, jetstream.ErrMsgNotFound))
	}
	return m.Data, backend.Revision(m.Sequence), nil
}

// Put implements backend.StateStore.
func (s *stateStore) Put(ctx context.Context, key string, value []byte, expectedRevision backend.Revision) error {
	m := newRollupMessage(s.log.state.getValueSubject(s.id, key), value)
	_, err := s.log.client.JS.PublishMsg(ctx, m, jetstream.WithExpectLastSequencePerSubject(uint64(expectedRevision)))
	if client.HasErrorCode(err, server.JSStreamWrongLastSequenceErrF) || client.HasErrorCode(err, server.JSStreamWrongLastSequenceConstantErr) {
		return backend.ErrConflict
	}
	return s.log.explainError(err)
}

// Watch implements backend.StateStore. The state stream republishes each write of backend.ControlKey as a notification.
func (s *stateStore) Watch() <-chan struct{} { return s.changed }
