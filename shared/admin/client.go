package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

// Client calls one dispatcher's admin API. An error response is returned as a *Problem.
type Client struct {
	// Address is host:port, or a URL that may have a path, as a proxy's does.
	Address string
	Token   string
	// Transport is nil for http.DefaultTransport.
	Transport http.RoundTripper
}

// IsNotFound reports whether err says that a resource or event does not exist.
func IsNotFound(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Status == http.StatusNotFound
}

// ListNames lists the resources.
func (c *Client) ListNames(ctx context.Context) (Names, error) {
	return getJSON[Names](ctx, c, "/names")
}

// GetOverview returns every topic, with its subscriptions.
func (c *Client) GetOverview(ctx context.Context) (Overview, error) {
	return getJSON[Overview](ctx, c, "/topics")
}

// GetTopic returns a Channel or Broker.
func (c *Client) GetTopic(ctx context.Context, ref model.Ref) (Topic, error) {
	return getJSON[Topic](ctx, c, "/topics"+formatRefPath(ref))
}

// GetSubscription returns a Subscription or Trigger.
func (c *Client) GetSubscription(ctx context.Context, ref model.Ref) (Subscription, error) {
	return getJSON[Subscription](ctx, c, formatSubscriptionPath(ref, ""))
}

// Pause stops delivery. No request starts in that replica after it returns.
func (c *Client) Pause(ctx context.Context, ref model.Ref) (Subscription, error) {
	return postJSON[Subscription](ctx, c, formatSubscriptionPath(ref, "/pause"), nil)
}

// Resume ends a pause. If the subscription is not paused, it removes the end position.
func (c *Client) Resume(ctx context.Context, ref model.Ref) (Subscription, error) {
	return postJSON[Subscription](ctx, c, formatSubscriptionPath(ref, "/resume"), nil)
}

// Replay moves to the position from and, unless to is empty, stops after to.
func (c *Client) Replay(ctx context.Context, ref model.Ref, from, to string) (Subscription, error) {
	return postJSON[Subscription](ctx, c, formatSubscriptionPath(ref, "/replay"), Window{from, to})
}

// ListParked yields the parked events that match filter, starting after the ID after ("" for
// the first). It fetches one page at a time, and stops at the first error.
func (c *Client) ListParked(ctx context.Context, ref model.Ref, filter Filter, after string) iter.Seq2[Parked, error] {
	return func(yield func(Parked, error) bool) {
		query := filter.toQuery()
		query.Set("after", after)
		for limit := defaultPageSize + 1; ; limit = MaxPage {
			query.Set("limit", strconv.Itoa(limit))
			page, err := getJSON[ParkedPage](ctx, c, formatSubscriptionPath(ref, "/parked?"+query.Encode()))
			if err != nil {
				yield(Parked{}, err)
				return
			}
			for _, p := range page.Items {
				if !yield(p, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("after", page.Next)
		}
	}
}

// GetParkedEvent returns one parked event, with its content.
func (c *Client) GetParkedEvent(ctx context.Context, ref model.Ref, id string) (ParkedEvent, error) {
	if strings.Trim(id, ".") == "" { // "." and ".." would resolve to another path
		return ParkedEvent{}, newNotParkedError(strconv.Quote(id))
	}
	return getJSON[ParkedEvent](ctx, c, formatSubscriptionPath(ref, "/parked/"+url.PathEscape(id)))
}

// Redrive redelivers parked events and returns their count, even with an error. It calls
// progress, if not nil, with the running count. s.All excludes events that are parked
// during the call. IDs that are not parked cause an error, after the others have been
// redriven.
func (c *Client) Redrive(ctx context.Context, ref model.Ref, s Selection, progress func(int)) (int, error) {
	return c.runUnparkSteps(ctx, formatSubscriptionPath(ref, "/redrive"), s, progress)
}

// Purge deletes parked events, and is otherwise like Redrive.
func (c *Client) Purge(ctx context.Context, ref model.Ref, s Selection, progress func(int)) (int, error) {
	return c.runUnparkSteps(ctx, formatSubscriptionPath(ref, "/purge"), s, progress)
}

func (c *Client) runUnparkSteps(ctx context.Context, path string, s Selection, progress func(int)) (count int, err error) {
	var missing []string
	for ids := slices.Clone(s.IDs); ; {
		s.IDs, ids = ids[:min(len(ids), defaultPageSize)], ids[min(len(ids), defaultPageSize):]
		step, err := postJSON[Step](ctx, c, path, s)
		if err != nil {
			return count, err
		}
		count += step.Count
		missing = append(missing, step.Missing...)
		s.Continue = step.Continue
		if progress != nil {
			progress(count)
		}
		if s.Continue == "" && len(ids) == 0 {
			break
		}
	}
	if len(missing) > 0 {
		return count, newNotParkedError(missing...)
	}
	return count, nil
}

// ListOrphans lists what is stored for resources that are no longer served.
func (c *Client) ListOrphans(ctx context.Context) (Orphans, error) {
	return getJSON[Orphans](ctx, c, "/orphans")
}

// PurgeOrphan permanently deletes an orphan's events.
func (c *Client) PurgeOrphan(ctx context.Context, o engine.Orphan) error {
	_, err := postJSON[engine.Orphan](ctx, c, "/orphans/purge", o)
	return err
}

func formatRefPath(ref model.Ref) string {
	return "/" + url.PathEscape(ref.Kind) + "/" + url.PathEscape(ref.Namespace) + "/" + url.PathEscape(ref.Name)
}

func formatSubscriptionPath(subscription model.Ref, path string) string {
	return "/subscriptions" + formatRefPath(subscription) + path
}

func getJSON[T any](ctx context.Context, c *Client, path string) (result T, err error) {
	err = c.doRequest(ctx, http.MethodGet, path, nil, &result)
	return result, err
}

func postJSON[T any](ctx context.Context, c *Client, path string, body any) (result T, err error) {
	encoded, err := json.Marshal(body)
	if err == nil {
		err = c.doRequest(ctx, http.MethodPost, path, encoded, &result)
	}
	return result, err
}

func (c *Client) doRequest(ctx context.Context, method, path string, body []byte, result any) error {
	base := strings.TrimSuffix(c.Address, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, method, base+apiRoot+path, bytes.NewReader(body))
	if err != nil {
		return errors.New("the admin address must be HOST:PORT or a URL") // err could contain a password
	}
	if request.URL.Hostname() == "" {
		request.URL.Host = "127.0.0.1" + request.URL.Host
		request.Host = request.URL.Host
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set(tokenHeader, c.Token)
	}
	client := http.Client{
		Transport: c.Transport, Timeout: 2 * requestTimeout,
		// The token must not follow a redirect.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach a dispatcher at %s: %w", request.URL.Host, cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	switch contentType := response.Header.Get("Content-Type"); {
	case response.StatusCode == http.StatusOK && contentType == "application/json":
		return json.NewDecoder(response.Body).Decode(result)
	// Ingress also sends problem+json, but only the admin address sets Content-Security-Policy.
	case contentType == "application/problem+json" && response.Header.Get("Content-Security-Policy") != "":
		var p Problem
		if err := json.NewDecoder(response.Body).Decode(&p); err != nil {
			return err
		}
		return &p
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 400)) // it only adds detail
	return fmt.Errorf("%s is not an admin address: %s: %s", request.URL.Host, response.Status, bytes.TrimSpace(text))
}
