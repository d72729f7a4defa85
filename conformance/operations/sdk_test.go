package operations

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
	"backstop.dev/shared/admin"
)

// payload is data that each SDK sends, in binary and in structured mode.
type payload struct {
	Name        string `json:"name"`
	ContentType string `json:"contentType"`
	Data        []byte `json:"data"`
}

var payloads = []payload{
	{"json", "application/json", []byte(`{"city":"Zürich 🚲","n":[1,2.5,null],"html":"<a&b>"}`)},
	{"text", "text/plain", []byte("naïve \"quoted\"\r\nsecond line\t雪")},
	{"bytes", "application/octet-stream", []byte{0, 1, 0x7f, 0x80, 0xc3, 0x28, 0xfe, 0xff, '\r', '\n'}},
}

// receivedEvent is the line that a subscriber prints for each event, as its SDK decoded it.
type receivedEvent struct {
	Path, ID, Tenant string
	Data             []byte
}

func TestEachSDKReachesEveryOther(t *testing.T) {
	scripts := map[string][]string{
		"python":     {findTool(t, "testdata/.venv/bin/python"), "testdata/sdk.py"},
		"javascript": {findTool(t, "node"), "testdata/sdk.js"},
	}
	dir := t.TempDir()
	urls := map[string]string{"go": startGoSubscriber(t, filepath.Join(dir, "go"))}
	for sdk, script := range scripts {
		address, err := rig.FreeAddress()
		requireNoError(t, err)
		process, err := serve.StartProcess(filepath.Join(dir, sdk), exec.Command(script[0], script[1], "subscribe", address))
		requireNoError(t, err)
		t.Cleanup(func() { requireNoError(t, process.Kill()) })
		urls[sdk] = "http://" + address
	}
	var triggers []conformance.Resource
	for sdk, url := range urls {
		for _, format := range []string{"binary", "json"} {
			triggers = append(triggers, newTrigger(sdk+"-"+format, url+"/"+format, fields{"format": format, "maxConcurrency": 1, "retry": 1000, "backoffMax": "PT0.2S"}))
		}
	}
	d := startDispatcher(t, nil, append(triggers, ordersBroker)...)

	produceWithGoSDK(t, d.ingress+"/shop/orders")
	encoded, err := json.Marshal(payloads)
	requireNoError(t, err)
	for _, script := range scripts {
		runCommand(t, exec.Command(script[0], script[1], "produce", d.ingress+"/shop/orders", string(encoded)))
	}
	sent := len(urls) * 2 * len(payloads)
	for _, r := range triggers {
		d.waitForStatus(r, "every event at "+r.Metadata.Name, func(status admin.Subscription) bool { return status.Counts.Delivered == uint64(sent) })
	}
	for sdk := range urls {
		if got := checkReceivedEvents(t, filepath.Join(dir, sdk)); got != 2*sent {
			t.Errorf("%s got %d distinct events, expected %d", sdk, got, 2*sent)
		}
	}
}

func checkReceivedEvents(t *testing.T, log string) int {
	text, err := os.ReadFile(log)
	requireNoError(t, err)
	distinct := map[string]bool{}
	for line := range bytes.Lines(text) {
		var got receivedEvent
		if err := json.Unmarshal(line, &got); err != nil {
			t.Fatalf("%s: %v in:\n%s", filepath.Base(log), err, text)
		}
		for _, p := range payloads {
			if !strings.HasSuffix(got.ID, "-"+p.Name) {
				continue
			}
			distinct[got.Path+got.ID] = true
			// An SDK returns JSON parsed, so only the decoded values can be compared.
			var actual, expected any = got.Data, p.Data
			if p.Name == "json" && (json.Unmarshal(got.Data, &actual) != nil || json.Unmarshal(p.Data, &expected) != nil) || !reflect.DeepEqual(actual, expected) || got.Tenant != "acme" {
				t.Errorf("%s%s got %s with tenant %q and data %q, expected %q", filepath.Base(log), got.Path, got.ID, got.Tenant, got.Data, p.Data)
			}
		}
	}
	return len(distinct)
}

func startGoSubscriber(t *testing.T, log string) string {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	requireNoError(t, err)
	t.Cleanup(func() { file.Close() })
	return startSubscriber(t, func(_ http.ResponseWriter, r *http.Request) {
		e, err := cloudevents.NewEventFromHTTPRequest(r)
		if err == nil {
			err = json.NewEncoder(file).Encode(receivedEvent{r.URL.Path, e.ID(), fmt.Sprint(e.Extensions()["tenant"]), e.Data()})
		}
		if err != nil {
			t.Error(err)
		}
	})
}

func produceWithGoSDK(t *testing.T, url string) {
	client, err := cloudevents.NewClientHTTP(cloudevents.WithTarget(url))
	requireNoError(t, err)
	for _, p := range payloads {
		for mode, ctx := range map[string]context.Context{"binary": cloudevents.WithEncodingBinary(t.Context()), "structured": cloudevents.WithEncodingStructured(t.Context())} {
			e := cloudevents.NewEvent()
			e.SetID("go-" + mode + "-" + p.Name)
			e.SetSource("/sdk")
			e.SetType("sdk.test")
			e.SetExtension("tenant", "acme")
			requireNoError(t, e.SetData(p.ContentType, map[string]any{"json": json.RawMessage(p.Data), "text": string(p.Data), "bytes": p.Data}[p.Name]))
			if result := client.Send(ctx, e); !cloudevents.IsACK(result) {
				t.Fatal(result)
			}
		}
	}
}
