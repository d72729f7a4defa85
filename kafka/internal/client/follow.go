package client

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	longPollTimeout = 5 * time.Second
	// replaceDelay is the minimum age at which a poll that lacks a request is
	// replaced. A poll on a busy partition returns sooner, and is not wasted.
	replaceDelay = 5 * time.Millisecond
)

type poll struct {
	address  string
	requests []FetchRequest
	start    time.Time
	results  []FetchResult
}

// Follow long-polls for the result of getRequests, with one poll for each leader,
// until ctx ends. It calls getRequests again after each response and whenever changed
// receives. handle may get the result of an earlier request, and gets each error
// before the retry. Both functions run on the caller's goroutine.
func (c *Client) Follow(ctx context.Context, changed <-chan struct{}, getRequests func() []FetchRequest, handle func(*FetchResult)) {
	var running sync.WaitGroup
	defer running.Wait()
	polls, completed := map[string]*poll{}, make(chan *poll)
	retryAt := map[Partition]time.Time{}
	handleAll := func(results []FetchResult) {
		for i := 0; i < len(results) && ctx.Err() == nil; i++ {
			if results[i].Err != nil {
				retryAt[results[i].Partition] = time.Now().Add(2 * RetryDelay)
			}
			handle(&results[i])
		}
	}
	for ctx.Err() == nil {
		var timer <-chan time.Time
		byLeader, failures := c.groupByLeader(ctx, slices.DeleteFunc(getRequests(), func(r FetchRequest) bool {
			isDelayed := len(retryAt) > 0 && time.Now().Before(retryAt[r.Partition])
			if isDelayed {
				timer = time.After(RetryDelay)
			}
			return isDelayed
		}))
		if len(failures) > 0 {
			handleAll(failures)
			continue
		}
		for address, requests := range byLeader {
			current := polls[address]
			if current != nil && !slices.ContainsFunc(requests, func(r FetchRequest) bool { return !slices.Contains(current.requests, r) }) {
				continue
			}
			if current != nil && time.Since(current.start) < replaceDelay {
				timer = time.After(replaceDelay)
				continue
			}
			// A poll cannot be modified. The replaced one completes, and is ignored.
			p := &poll{address: address, requests: requests, start: time.Now()}
			polls[address] = p
			running.Go(func() {
				p.results = c.fetchFrom(ctx, address, requests, longPollTimeout)
				select {
				case completed <- p:
				case <-ctx.Done():
				}
			})
		}
		select {
		case p := <-completed:
			if polls[p.address] == p {
				delete(polls, p.address)
				handleAll(p.results)
			}
		case <-changed:
		case <-timer:
		case <-ctx.Done():
		}
	}
}
