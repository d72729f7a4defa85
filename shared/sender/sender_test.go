package sender

import (
	"bufio"
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/event"
	"backstop.dev/shared/model"
)

const replyHeaders = "HTTP/1.1 200 OK\r\nce-specversion: 1.0\r\nce-id: r\r\nce-source: /s\r\nce-type: t\r\n"

func newRequest(t *testing.T, members string) *Request {
	t.Helper()
	e, err := event.ParseJSON([]byte(`{"specversion":"1.0","id":"1","source":"/s","type":"t"` + members + "}"))
	if err != nil {
		t.Fatal(err)
	}
	return &Request{Events: []*event.Event{e}, ReadReply: true, Start: time.Now(), Timeout: 20 * time.Second}
}

func newTarget(t *testing.T, d model.Destination, o Options) *Target {
	o.Limits = event.Limits{EventBytes: 1000, HeaderBytes: 32 << 10, BatchEvents: 10, BatchBytes: 2000}
	target := NewTarget(t.Context(), d, Identity{"ns", "account"}, o)
	t.Cleanup(target.Retire)
	return target
}

// startRawServer calls respond for each request, which returns false to close the connection.
func startRawServer(t *testing.T, respond func(net.Conn) bool) (*Target, *atomic.Int32) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	var connections atomic.Int32
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			go func() {
				defer c.Close()
				for reader, more := bufio.NewReader(c), true; more; more = respond(c) {
					r, err := http.ReadRequest(reader)
					if err != nil {
						return
					}
					_, _ = io.Copy(io.Discard, r.Body)
				}
			}()
		}
	}()
	return newTarget(t, model.Destination{URL: "http://" + l.Addr().String()}, Options{}), &connections
}

func TestResponses(t *testing.T) {
	for name, c := range map[string]struct {
		raw                       string
		closeConnection, reusable bool
		status                    int
		excerpt, reply            string
		badReply, netError        string
	}{
		"empty":             {raw: "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n", status: 202, reusable: true},
		"no content":        {raw: "HTTP/1.1 204 No Content\r\n\r\n", status: 204, reusable: true},
		"interim":           {raw: "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 \r\n\r\n", status: 204, reusable: true},
		"upgrade":           {raw: "HTTP/1.1 101 Switching Protocols\r\n\r\n", status: 101},
		"plain body":        {raw: "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK", status: 200, reusable: true},
		"trailer":           {raw: "HTTP/1.1 500 x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\nA: b\r\n\r\n", status: 500, excerpt: "no", reusable: true},
		"until close":       {raw: "HTTP/1.0 500 x\r\n\r\nno", closeConnection: true, status: 500, excerpt: "no"},
		"long failure":      {raw: "HTTP/1.1 500 x\r\nContent-Length: 9000\r\n\r\n" + strings.Repeat("x", 9000), status: 500, excerpt: strings.Repeat("x", MaxExcerpt), reusable: true},
		"body never ends":   {raw: "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\nx", status: 200},
		"trailing bytes":    {raw: "HTTP/1.1 202 x\r\nContent-Length: 0\r\n\r\nHTTP/1.1 500 x\r\n\r\n", status: 202},
		"reply":             {raw: replyHeaders + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", status: 200, reply: "hi", reusable: true},
		"long headers":      {raw: replyHeaders + "ce-a: " + strings.Repeat("x", 20<<10) + "\r\nContent-Length: 2\r\n\r\nhi", status: 200, reply: "hi", reusable: true},
		"event in a 202":    {raw: strings.Replace(replyHeaders, "200", "202", 1) + "Content-Length: 0\r\n\r\n", status: 202, reusable: true},
		"large reply":       {raw: replyHeaders + "Content-Length: 1001\r\n\r\n", status: 200, badReply: "larger than 1000"},
		"gzipped reply":     {raw: replyHeaders + "Content-Encoding: gzip\r\nContent-Length: 0\r\n\r\n", status: 200, badReply: "gzip"},
		"invalid reply":     {raw: "HTTP/1.1 200 OK\r\nce-specversion: 1.0\r\nContent-Length: 0\r\n\r\n", status: 200, badReply: `"id"`},
		"truncated reply":   {raw: replyHeaders + "Content-Length: 3\r\n\r\nhi", closeConnection: true, netError: "unexpected EOF"},
		"oversized headers": {raw: "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("x", event.MaxHeadBytes), netError: "bytes of headers"},
		"not HTTP":          {raw: "SSH-2.0\r\n\r\n", netError: "not HTTP"},
		"no response":       {closeConnection: true, netError: "without a response"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			target, connections := startRawServer(t, func(conn net.Conn) bool {
				requests.Add(1)
				_, err := io.WriteString(conn, c.raw)
				return err == nil && !c.closeConnection
			})
			errorContains := func(err error, expected string) bool {
				return (err == nil) == (expected == "") && (err == nil || strings.Contains(err.Error(), expected))
			}
			for range 2 {
				got := target.Post(newRequest(t, ""))
				reply := ""
				for _, e := range got.Replies {
					reply += string(e.Data)
				}
				if got.Status != c.status || string(got.Excerpt) != c.excerpt || reply != c.reply || !errorContains(got.BadReply, c.badReply) || !errorContains(got.Err, c.netError) {
					t.Fatalf("got %+v", got)
				}
			}
			if requests.Load() != 2 || (connections.Load() == 1) != c.reusable {
				t.Errorf("two posts made %d requests on %d connections", requests.Load(), connections.Load())
			}
		})
	}
}

func TestAConnectionClosedWhileIdleCostsNoAttempt(t *testing.T) {
	closed := make(chan struct{})
	target, _ := startRawServer(t, func(c net.Conn) bool {
		_, _ = io.WriteString(c, "HTTP/1.1 204 \r\n\r\n")
		c.Close()
		closed <- struct{}{}
		return false
	})
	for range 3 {
		if got := target.Post(newRequest(t, "")); got.Status != 204 {
			t.Fatalf("got %+v", got)
		}
		<-closed
		time.Sleep(10 * idleCheckThreshold)
	}
}

// dialUnresponsiveServer connects to an in-memory server that reads requests and never responds.
func dialUnresponsiveServer(context.Context, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, server) }()
	return client, nil
}

func TestTimeoutEndsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := newTarget(t, model.Destination{URL: "http://127.0.0.1"}, Options{Dial: dialUnresponsiveServer})
		r := newRequest(t, "")
		if got := target.Post(r); got.Err == nil || got.Err.Error() != "no answer within 20s" || got.End.Sub(r.Start) != r.Timeout {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAbortEndsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		abort, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		target := NewTarget(abort, model.Destination{URL: "http://127.0.0.1"}, Identity{}, Options{Dial: dialUnresponsiveServer})
		r := newRequest(t, "")
		if got := target.Post(r); got.Err == nil || got.End.Sub(r.Start) != time.Second {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRequestHeadersAndBody(t *testing.T) {
	received := make(chan *http.Request, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Header.Set("Body", string(body))
		received <- r
	}))
	defer server.Close()
	trusted := model.Destination{
		URL:     strings.Replace(server.URL, "//", "//user:secret@", 1) + "/a b?q=1 2",
		CACerts: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
	post := func(target *Target, r *Request) *http.Request {
		t.Helper()
		if got := target.Post(r); got.Status != 200 {
			t.Fatalf("got %+v", got)
		}
		return <-received
	}
	large := `"` + strings.Repeat("x", 100<<10) + `"`
	r := newRequest(t, `,"data":`+large)
	r.TraceParent, r.Hops, r.PreferReply = "ours", 3, true
	got := post(newTarget(t, trusted, Options{}), r)
	user, password, _ := got.BasicAuth()
	if h := got.Header; user != "user" || password != "secret" || got.RequestURI != "/a%20b?q=1%202" || h.Get("Body") != large || h.Get("Ce-Id") != "1" ||
		h.Get("Traceparent") != "ours" || h.Get("Prefer") != "reply" || h.Get("Kn-Namespace") != "ns" || h.Get(event.HopsHeader) != "3" {
		t.Errorf("got %s %.80v", got.RequestURI, h)
	}

	trusted.Audience = "them"
	target := newTarget(t, trusted, Options{Token: func(_ context.Context, namespace, account, audience string) (string, error) {
		return namespace + "." + account + "." + audience, nil
	}})
	r = newRequest(t, "")
	r.Structured = true
	if h := post(target, r).Header; h.Get("Authorization") != "Bearer ns.account.them" || h.Get("Content-Type") != event.StructuredType || h.Get("Ce-Id") != "" {
		t.Errorf("got %v", h)
	}
	r.Batch, r.Events = true, append(r.Events, r.Events[0])
	if h := post(target, r).Header; h.Get("Content-Type") != event.BatchType || !strings.Contains(h.Get("Body"), "},{") {
		t.Errorf("got %v", h)
	}

	if got := newTarget(t, model.Destination{URL: server.URL}, Options{}).Post(newRequest(t, "")); got.Err == nil || !strings.Contains(got.Err.Error(), "certificate") {
		t.Errorf("an unknown certificate gave %+v", got)
	}
}

func TestAResponseThatEchoesCredentialsIsMasked(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		echo := r.RequestURI + " " + r.Header.Get("Authorization") + " " + password + " "
		http.Error(w, echo+strings.Repeat(".", MaxExcerpt-len(echo)-8)+r.URL.Query().Get("key"), http.StatusForbidden)
	}))
	defer server.Close()
	url := strings.Replace(server.URL, "//", "//user:hunter22@", 1) + "/in?v=1&key=open%2Fsesame"
	got := string(newTarget(t, model.Destination{URL: url}, Options{}).Post(newRequest(t, "")).Excerpt)
	if expected := "/in?v=1&key=************* Basic ******************** ******** ********"; strings.ReplaceAll(got, ".", "") != expected {
		t.Errorf("got %s", got)
	}
}
