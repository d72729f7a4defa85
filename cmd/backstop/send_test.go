package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func startSink(t *testing.T, flags ...string) (out *outputBuffer, url string, status func() int) {
	out, status = startCommand(t, append([]string{"sink", "--listen", "127.0.0.1:0"}, flags...)...)
	return out, out.waitForMatch(t, `Listening on (\S+)\n`), status
}

func mustSend(t *testing.T, args ...string) {
	t.Helper()
	if out, status := runCommand(t, "", append([]string{"send"}, args...)...); status != 0 {
		t.Fatalf("send %q:\n%s", args, out)
	}
}

func TestEventsReachTheSinkInEveryMode(t *testing.T) {
	for _, mode := range []string{"binary", "structured", "batch"} {
		sink, url, status := startSink(t, "--count", "3", "-o", "json")
		mustSend(t, url, "--mode", mode, "-n", "3", "--id", "e{n}", "-t", "a.b", "-e", "city=Zürich, 100%", "-d", `{"n": {n}}`)
		if status() != 0 {
			t.Fatal(sink)
		}
		for i, line := range strings.Split(sink.String(), "\n")[1:4] {
			var actual struct {
				Status int
				Event  struct {
					ID, Type, City string
					Data           struct{ N int }
				}
			}
			err := json.Unmarshal([]byte(line), &actual)
			if e := actual.Event; err != nil || actual.Status != 202 || e.ID != fmt.Sprint("e", i+1) || e.Type != "a.b" || e.City != "Zürich, 100%" || e.Data.N != i+1 {
				t.Errorf("%s: %v: %s", mode, err, line)
			}
		}
	}
}

func TestSendHonorsRetryAfterAndSinkPrintsTheInterval(t *testing.T) {
	t.Parallel()
	sink, url, status := startSink(t, "--fail-first", "1", "--status", "429", "--retry-after", "1", "--count", "1")
	mustSend(t, url)
	sink.waitForMatch(t, `429  attempt 1 +- .*\n.* 202  attempt 2 +\+[1-9][0-9.]*s`)
	if status() != 0 || !strings.Contains(sink.String(), "Accepted 1 event in 2 attempts.") {
		t.Error(sink)
	}
}

func TestSendPostsFileDataUnchangedAndReportsErrors(t *testing.T) {
	const data = "{n}\x00\xff\r\n"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != data || r.Header.Get("Authorization") != "Bearer a" {
			t.Errorf("got %q with %v", body, r.Header)
		}
		http.Error(w, `{"detail": "no \u001b[2J Broker"}`, http.StatusNotFound)
	}))
	defer server.Close()
	out, status := runCommand(t, data, "send", server.URL, "-d", "@-", "-H", "Authorization: Bearer a")
	if expected := `backstop: event 1 of 1: 404 Not Found: no \x1b[2J Broker` + "\n"; status != 1 || out != expected {
		t.Errorf("exit %d: %q", status, out)
	}
}

func TestSinkEscapesControlCharacters(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		sink, url, _ := startSink(t, "-o", format)
		mustSend(t, url+"/%1b[2J", "--id", "a\u202eb", "-d", "\x1b]0;title\a\u009b\nforged")
		response, err := http.Post(url+"/%0a", "text/plain", strings.NewReader("no event"))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if out := sink.String(); response.StatusCode != http.StatusBadRequest || strings.ContainsAny(out, "\x1b\a\u009b\u202e") || strings.Count(out, "\n") != 3 {
			t.Errorf("%s: status %d after %q", format, response.StatusCode, out)
		}
	}
}
