package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"backstop.dev/conformance/load"
)

// producer posts its share of the events in order, each until it is accepted.
type producer struct {
	*experiment
	poster *load.Poster
	// replicaIndex selects the replica.
	replicaIndex int
}

// run posts the requests whose number is first modulo producerCount, until ctx ends.
func (p *producer) run(ctx context.Context, first int) error {
	defer p.switchReplica()
	eventsPerRound := producerCount * p.batch
	ticker := time.NewTicker(time.Duration(float64(eventsPerRound) / p.rate * float64(time.Second)))
	defer ticker.Stop()
	for n := first * p.batch; n+p.batch <= load.MaxEvents; n += eventsPerRound {
		<-ticker.C
		for i := range p.batch {
			p.checker.recordPost(n + i)
		}
		for {
			accepted, err := p.post(ctx, n)
			if accepted {
				break
			}
			if err != nil || ctx.Err() != nil {
				return err
			}
			p.switchReplica()
			time.Sleep(50 * time.Millisecond)
		}
		for i := range p.batch {
			p.checker.recordAccepted(n + i)
		}
		if n/eventsPerRound%256 == 0 { // so that new replicas get their share
			p.switchReplica()
		}
		if ctx.Err() != nil {
			return nil
		}
	}
	return errors.New("the event number has reached load.MaxEvents")
}

// post returns an error only for a result that no fault can cause.
func (p *producer) post(ctx context.Context, n int) (accepted bool, err error) {
	if p.poster == nil {
		addresses, err := p.dispatcher.Addresses(ctx, p.topic)
		if err != nil || len(addresses) == 0 {
			return false, err
		}
		target := load.Target{URL: addresses[p.replicaIndex%len(addresses)].URL}
		if p.poster, err = load.NewPoster(target, load.Shape{Bytes: p.bytes, Batch: p.batch, Keys: keyCount}); err != nil {
			return false, err
		}
		p.poster.Timeout = 5 * time.Second
	}
	status, postErr := p.poster.Post(load.ID{Tag: p.checker.tag, N: n})
	if postErr == nil && status != http.StatusAccepted && status != http.StatusServiceUnavailable && status != http.StatusTooManyRequests {
		body, _ := p.poster.GetRejection()
		return false, fmt.Errorf("ingress returned %d %s, which producers do not retry", status, body)
	}
	return postErr == nil && status == http.StatusAccepted, nil
}

// switchReplica makes the next event go to another replica.
func (p *producer) switchReplica() {
	if p.poster != nil {
		p.poster.Close()
	}
	p.poster = nil
	p.replicaIndex++
}
