package ingress

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

// stubTopic returns err from every Append.
type stubTopic struct {
	err      error
	appended chan *event.Event
}

func (stubTopic) Spec() *model.Topic { return &model.Topic{} }

func (t stubTopic) Append(events []*event.Event) error {
	for _, e := range events {
		if t.err == nil {
			t.appended <- e
		}
	}
	return t.err
}

type stubGuard struct{}

func (stubGuard) Admit(_ context.Context, _ *model.Topic, authorization string, _ bool) (func(*event.Event) bool, error) {
	switch authorization {
	case "invalid":
		return nil, ErrUnauthenticated
	case "limited":
		return func(e *event.Event) bool { return e.Get("type") == "allowed" }, nil
	}
	return nil, nil
}

func startServer(t *testing.T) (*Server, string, chan *event.Event) {
	appended := make(chan *event.Event, 10)
	failures := map[string]error{"/ok": nil, "/full": backend.ErrFull, "/down": errors.New("no quorum")}
	s := New(Options{Limits: event.DefaultLimits(), MaxHops: 3, Guard: stubGuard{}, Route: func(_, path []byte) (Topic, error) {
		if err, known := failures[string(path)]; known {
			return stubTopic{err, appended}, nil
		}
		return nil, nil
	}})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		_ = s.Shutdown(context.Background())
	})
	return s, "http://" + l.Addr().String(), appended
}

func TestResponses(t *testing.T) {
	s, url, appended := startServer(t)
	limit := event.DefaultLimits().EventBytes
	for _, c := range []struct {
		method, path, header string
		size                 int
		chunked              bool
		status               int
		cause                string
	}{
		{path: "/ok", status: 202},
		{path: "/ok/?x=1", size: limit, status: 202},
		{path: "/ok", header: "Content-Type: multipart/form-data; boundary=x", size: 10, status: 202},
		{path: "/ok", header: "Backstop-Hops: 3", status: 202},
		{path: "/ok", header: "Backstop-Hops: 4", status: 400, cause: "loop"},
		{path: "/ok", header: "Backstop-Hops: -1", status: 400, cause: "not a count"},
		{path: "/ok", header: "Ce-Time: soon", status: 400, cause: "RFC 3339"},
		{path: "/ok", header: "Authorization: invalid", status: 401, cause: "not authenticated"},
		{path: "/ok", header: "Authorization: limited", status: 403, cause: "not allowed"},
		{path: "/other", status: 404, cause: "/other"},
		{method: "GET", path: "/ok", status: 405, cause: "POST"},
		{method: "OPTIONS", path: "/ok", status: 200},
		{path: "/ok", size: limit + 1, status: 413, cause: "1000000 bytes"},
		{path: "/ok", size: 20 * limit, chunked: true, status: 413, cause: "1000000 bytes"},
		{path: "/ok", header: "Ce-A: " + strings.Repeat("x", 40<<10), status: 413, cause: "headers"},
		{path: "/ok", header: "Content-Encoding: gzip", status: 415, cause: "gzip"},
		{path: "/ok", header: "Content-Type: application/cloudevents+xml", status: 415, cause: "xml"},
		{path: "/full", status: 429, cause: "full"},
		{path: "/down", status: 503, cause: "no quorum"},
	} {
		var body io.Reader = strings.NewReader(strings.Repeat("x", c.size))
		if c.chunked {
			body = io.MultiReader(body)
		}
		if c.method == "" {
			c.method = http.MethodPost
		}
		request, _ := http.NewRequestWithContext(t.Context(), c.method, url+c.path, body)
		request.Header = http.Header{"Ce-Specversion": {"1.0"}, "Ce-Id": {"1"}, "Ce-Source": {"/s"}, "Ce-Type": {"t"}}
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			request.Header.Set(name, value)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatalf("%s %.40s: %v", c.path, c.header, err)
		}
		var problem struct{ Detail string }
		_ = json.NewDecoder(response.Body).Decode(&problem)
		response.Body.Close()
		if response.StatusCode != c.status || !strings.Contains(problem.Detail, c.cause) ||
			(response.Header.Get("Content-Type") == "application/problem+json") != (c.status >= 400) ||
			(response.Header.Get("Retry-After") != "") != (c.status == 429 || c.status == 503) {
			t.Errorf("%s %.40s: got %d %q %v", c.path, c.header, response.StatusCode, problem.Detail, response.Header)
		}
		if c.status == http.StatusAccepted && len((<-appended).Data) != c.size || len(appended) > 0 {
			t.Errorf("%s %.40s: the wrong events were appended", c.path, c.header)
		}
	}
	if counts := s.GetResponseCounts(); counts[202] != 4 || counts[413] != 3 {
		t.Errorf("counted %v", counts)
	}
}
