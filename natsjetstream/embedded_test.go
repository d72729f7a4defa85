package natsjetstream

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

func TestListDoesNotStartAnEmptyEmbeddedServer(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	b := newBackend(t, Options{DataDir: dir})
	if stored, err := b.List(t.Context()); stored != nil || err != nil {
		t.Fatal(stored, err)
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("List created the data directory")
	}
	l := openLog(t, b, model.Topic{Ref: testTopic})
	if !l.client.SyncsEachWrite() || !b.IsPrivate() {
		t.Errorf("SyncsEachWrite is %v, and IsPrivate is %v", l.client.SyncsEachWrite(), b.IsPrivate())
	}
	requireNoError(t, l.Close(t.Context())) // the server keeps running
	_, err := newBackend(t, Options{DataDir: dir}).Open(t.Context(), &model.Topic{Ref: testTopic})
	assertErrorContains(t, err, "another process is using the data directory")
	assertErrorContains(t, Options{DataDir: dir}.Check(), "another process is using the data directory")
	_, err = newBackend(t, Options{}).Open(t.Context(), &model.Topic{Ref: testTopic})
	assertErrorContains(t, err, "no NATS server is configured")
}

func TestAppendsShareBatchesAndADuplicateFailsNoOtherEvent(t *testing.T) {
	t.Parallel()
	l := openLog(t, newBackend(t, Options{DataDir: t.TempDir()}), model.Topic{Ref: testTopic, Deduplication: time.Hour})
	c := l.subscribe(newTrigger("a", time.Hour), backend.ReadOptions{})
	l.appendIDs(makeIDs(1, 50)...)
	if m, err := l.stream.Load().GetMsg(t.Context(), 50); err != nil || m.Header.Get(server.JSBatchCommit) == "" {
		t.Errorf("the events did not go as one batch: %v", err)
	}
	var producers sync.WaitGroup
	for n := range 200 {
		producers.Go(func() {
			if err := l.Append(t.Context(), []*event.Event{newEvent(fmt.Sprint(1 + n%100))}); err != nil {
				t.Error(err)
			}
		})
	}
	producers.Wait()
	c.expectAndAck(makeIDs(1, 100)...)
	c.expectNothing(quietPeriod)
}
