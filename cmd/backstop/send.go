package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/event"
	"backstop.dev/shared/printable"
	"backstop.dev/shared/wake"
)

func init() { registerCommand(newSendCommand) }

// counterPlaceholder in a flag's value is replaced by the event's number.
const counterPlaceholder = "{n}"

type sendOptions struct {
	id, eventType, source, subject, contentType, data, mode string
	extensions, headers                                     []string
	count, retry                                            int
	interval, timeout                                       time.Duration

	// fileData is the content of --data @FILE, in which counterPlaceholder is not replaced.
	fileData []byte
}

func newSendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use:   "send URL",
		Short: "Post CloudEvents",
		Long: `Post CloudEvents to a Channel, a Broker or any other receiver, and print each
response. {n} in an attribute or in inline data stands for the event's number, from
1. The exit status is 1 unless every event was accepted.`,
		Example: `  backstop send http://127.0.0.1:8080/default/orders --type order.created --data '{"id": {n}}' --count 3
  backstop send http://127.0.0.1:8080/default/orders --data @photo.jpg -e partitionkey=alice`,
		Args: cobra.ExactArgs(1),
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.id, "id", "", "the id (default random)")
	flags.StringVarP(&o.eventType, "type", "t", "dev.backstop.example", "the type")
	flags.StringVarP(&o.source, "source", "s", "/backstop/send", "the source")
	flags.StringVar(&o.subject, "subject", "", "the subject")
	flags.StringArrayVarP(&o.extensions, "extension", "e", nil, "another attribute, as `NAME=VALUE`; may be repeated")
	flags.StringVarP(&o.data, "data", "d", "", "the data: `TEXT`, @FILE, or @- for standard input")
	flags.StringVar(&o.contentType, "content-type", "", "the data's media type (default application/json for JSON, else by content)")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "an HTTP header, as `'NAME: VALUE'`; may be repeated")
	flags.StringVar(&o.mode, "mode", "binary", "binary, structured, or batch for up to 1000 events a request")
	flags.IntVarP(&o.count, "count", "n", 1, "how many events")
	flags.DurationVar(&o.interval, "interval", 0, "the pause between requests")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "the limit on each request")
	flags.IntVar(&o.retry, "retry", 3, "how often to repeat a request that got 429 or 503")
	return cmd
}

func (o *sendOptions) run(cmd *cobra.Command, args []string) error {
	target := args[0]
	if !strings.Contains(target, "://") {
		target = "http://" + target
	}
	parsed, _ := kn.ParseURL(target)
	switch err := apis.CheckURL(parsed); {
	case err != nil:
		return fmt.Errorf("URL %w", err)
	case !slices.Contains([]string{"binary", "structured", "batch"}, o.mode):
		return fmt.Errorf("--mode must be binary, structured or batch, got %q", o.mode)
	case o.count < 1:
		return errors.New("--count must be at least 1")
	}
	if err := o.readData(cmd.InOrStdin()); err != nil {
		return err
	}
	for sent := 0; sent < o.count; {
		events, err := o.buildRequestEvents(sent + 1)
		if err != nil {
			return err
		}
		if sent > 0 && !wake.Sleep(cmd.Context(), o.interval) {
			return fmt.Errorf("stopped after %s", formatCount(sent, "event"))
		}
		status, err := o.postEvents(cmd.Context(), target, events)
		if err != nil {
			return fmt.Errorf("event %d of %d: %w", sent+1, o.count, err)
		}
		for _, e := range events {
			cmd.Printf("%d %s  id=%s\n", status, http.StatusText(status), printable.EscapeLine(e.Get("id")))
		}
		sent += len(events)
	}
	return nil
}

func (o *sendOptions) readData(stdin io.Reader) error {
	path, isFile := strings.CutPrefix(o.data, "@")
	if !isFile {
		return nil
	}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("--data: %w", err)
		}
		defer file.Close()
		stdin = file
	}
	const limit = 64 << 20
	var err error
	o.fileData, err = io.ReadAll(io.LimitReader(stdin, limit+1))
	if len(o.fileData) > limit {
		return fmt.Errorf("--data is larger than %d MiB", limit>>20)
	}
	return err
}

// buildRequestEvents returns the events of one request, numbered from first.
func (o *sendOptions) buildRequestEvents(first int) (events []*event.Event, _ error) {
	limits, size := event.DefaultLimits(), 0
	for n := first; n <= o.count; n++ {
		e, err := o.buildEvent(n)
		if err != nil {
			return nil, err
		}
		if o.mode != "batch" {
			return []*event.Event{e}, nil
		}
		size += len(e.AppendJSON(nil)) + 2
		if len(events) == limits.BatchEvents || (size > limits.BatchBytes && n > first) {
			break
		}
		events = append(events, e)
	}
	return events, nil
}

func (o *sendOptions) buildEvent(n int) (*event.Event, error) {
	expandCounter := func(text string) string { return strings.ReplaceAll(text, counterPlaceholder, strconv.Itoa(n)) }
	data := o.fileData
	if data == nil {
		data = []byte(expandCounter(o.data))
	}
	attributes := map[string]string{
		"specversion": "1.0", "id": o.id, "type": o.eventType, "source": o.source, "subject": o.subject,
		"time": time.Now().UTC().Format(time.RFC3339Nano), "datacontenttype": o.contentType,
	}
	if o.id == "" {
		attributes["id"] = rand.Text()
	}
	if o.contentType == "" && json.Valid(data) {
		attributes["datacontenttype"] = "application/json"
	} else if o.contentType == "" && len(data) > 0 {
		attributes["datacontenttype"] = http.DetectContentType(data)
	}
	var b event.Builder
	for _, extension := range o.extensions {
		name, value, found := strings.Cut(extension, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("--extension %q is not NAME=VALUE", extension)
		}
		delete(attributes, strings.ToLower(name))
		b.Set(name, expandCounter(value))
	}
	for name, value := range attributes {
		if value != "" {
			b.Set(name, expandCounter(value))
		}
	}
	return b.Build(data)
}

// encodeRequest returns the headers and the body of a request.
func (o *sendOptions) encodeRequest(events []*event.Event) (header http.Header, body []byte, _ error) {
	header = http.Header{}
	switch first := events[0]; {
	case o.mode == "batch":
		header.Set("Content-Type", event.BatchType)
		for _, e := range events {
			body = e.AppendJSON(append(body, ','))
		}
		body[0], body = '[', append(body, ']')
	case o.mode == "structured" || first.NeedsEnvelope():
		header.Set("Content-Type", event.StructuredType)
		body = first.AppendJSON(nil)
	default:
		for name, value := range first.Headers() {
			header.Set(name, value)
		}
		body = first.Data
	}
	for _, line := range o.headers {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, nil, errors.New("--header must be 'NAME: VALUE'")
		}
		header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, body, nil
}

// postEvents sends one request, retries it after a 429 or 503, and returns its 2xx status.
func (o *sendOptions) postEvents(ctx context.Context, target string, events []*event.Event) (int, error) {
	header, body, err := o.encodeRequest(events)
	if err != nil {
		return 0, err
	}
	client := &http.Client{Timeout: o.timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	schedule := backoff.Schedule{Delay: 200 * time.Millisecond, Max: 5 * time.Second, RetryAfterMax: 30 * time.Second}
	for attempt := 1; ; attempt++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
		if err != nil {
			return 0, err
		}
		request.Header, request.Host = header, header.Get("Host")
		response, err := client.Do(request)
		if urlErr, ok := errors.AsType[*url.Error](err); ok {
			err = urlErr.Err // The URL may hold credentials.
		}
		if err != nil {
			return 0, err
		}
		// Ignore a read error: the body only adds detail to the status.
		responseBody, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
		response.Body.Close()
		status := response.StatusCode
		if status/100 == 2 {
			return status, nil
		}
		retryable := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
		retryAfter := backoff.ParseRetryAfter(response.Header.Get("Retry-After"), time.Now())
		if !retryable || attempt > o.retry || !wake.Sleep(ctx, schedule.Next(attempt, retryAfter)) {
			return 0, newResponseError(status, responseBody)
		}
	}
}

func newResponseError(status int, responseBody []byte) error {
	var problem struct{ Detail string }
	if json.Unmarshal(responseBody, &problem) != nil || problem.Detail == "" {
		problem.Detail = strings.TrimSpace(string(responseBody))
	}
	message := fmt.Sprintf("%d %s: %s", status, http.StatusText(status), printable.TruncateLine(problem.Detail, 500))
	return errors.New(strings.TrimSuffix(message, ": "))
}
