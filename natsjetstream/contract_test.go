package natsjetstream

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"backstop.dev/natsjetstream/internal/config"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/backend/backendtest"
	"backstop.dev/shared/model"
)

func appendRecord(t *testing.T, b backend.Backend, topic *model.Topic, headers map[string]string, value []byte) {
	l := openLog(t, b.(*Backend), *topic)
	m := nats.NewMsg(l.subjectPrefix + "_")
	m.Data = value
	for name, text := range headers {
		m.Header.Set(name, text)
	}
	_, err := l.client.JS.PublishMsg(t.Context(), m)
	requireNoError(t, err)
	requireNoError(t, l.Close(t.Context()))
}

// issueCredentials adds a user to s.
func (s *testServer) issueCredentials(topic *model.Topic) backendtest.Credentials {
	user := &server.User{Username: rand.Text(), Password: rand.Text()}
	setUsers := func(users []*server.User) {
		s.options.Users = users
		requireNoError(s, s.server.ReloadOptions(s.options.Clone()))
	}
	setUsers(append(s.options.Users, user))
	topic.Settings = config.Settings{Connection: Connection{URL: fmt.Sprintf("nats://%s:%s@%s", user.Username, user.Password, s.server.Addr())}}
	return backendtest.Credentials{
		Revoke: func() {
			setUsers(slices.DeleteFunc(slices.Clone(s.options.Users), func(u *server.User) bool { return u == user }))
		},
		CountConnections: func() int {
			connections, err := s.server.Connz(&server.ConnzOptions{User: user.Username})
			requireNoError(s, err)
			return len(connections.Conns)
		},
	}
}

func TestContractExternal(t *testing.T) {
	t.Parallel()
	var servers sync.Map // of *testServer, by the case's *testing.T
	getServer := func(t *testing.T) *testServer {
		if _, ok := servers.Load(t); !ok {
			servers.Store(t, startServer(t))
		}
		s, _ := servers.Load(t)
		return s.(*testServer)
	}
	backendtest.Run(t, backendtest.Harness{
		NewStorage: func(t *testing.T) func() backend.Backend {
			return func() backend.Backend { return newBackend(t, Options{}) }
		},
		HasReplicas: true,
		Configure: func(t *testing.T, topic *model.Topic) {
			topic.Settings = config.Settings{Connection: Connection{URL: getServer(t).server.ClientURL()}}
		},
		AppendRecord: appendRecord,
		IssueCredentials: func(t *testing.T, topic *model.Topic) backendtest.Credentials {
			return getServer(t).issueCredentials(topic)
		},
	})
}

func TestContractEmbedded(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, backendtest.Harness{
		NewStorage: func(t *testing.T) func() backend.Backend {
			dir := t.TempDir()
			return func() backend.Backend { return newBackend(t, Options{DataDir: dir}) }
		},
		AppendRecord: appendRecord,
	})
}
