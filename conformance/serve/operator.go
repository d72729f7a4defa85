package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/shared/admin"
	"backstop.dev/shared/model"
)

// Operator is a conformance.Operator on the admin API.
type Operator struct {
	// Running returns the replicas that run now.
	Running      func() []*Replica
	requestCount atomic.Uint32
}

var adminTransport = &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 5 * time.Second}

func (r *Replica) newAdminClient() *admin.Client {
	return &admin.Client{Address: r.Admin, Transport: adminTransport}
}

func toRef(r conformance.Resource) model.Ref {
	return model.Ref{Kind: r.Kind, Namespace: r.Metadata.Namespace, Name: r.Metadata.Name}
}

// waitOnEveryReplica waits until check returns nil for every replica.
func (o *Operator) waitOnEveryReplica(ctx context.Context, check func(*admin.Client) error) error {
	for _, r := range o.Running() {
		if err := r.Await(ctx, func() error { return check(r.newAdminClient()) }); err != nil {
			return err
		}
	}
	return nil
}

// pickAdminClient chooses a replica round-robin, since each must serve every command.
func (o *Operator) pickAdminClient() (*admin.Client, error) {
	all := o.Running()
	if len(all) == 0 {
		return nil, errNoReplica
	}
	return all[int(o.requestCount.Add(1))%len(all)].newAdminClient(), nil
}

// Status implements conformance.Operator.
func (o *Operator) Status(ctx context.Context, r conformance.Resource) (conformance.Status, error) {
	c, err := o.pickAdminClient()
	if err != nil {
		return conformance.Status{}, err
	}
	s, err := c.GetSubscription(ctx, toRef(r))
	if err != nil || s.Stored == nil {
		return conformance.Status{}, errors.Join(errors.New("the status has no counts: "+s.Message), err)
	}
	status := conformance.Status{Paused: s.Paused, Backlog: s.Stored.Backlog, Waiting: s.Stored.Waiting, Parked: s.Stored.Parked, Message: s.Message}
	for _, entry := range s.History {
		status.History = append(status.History, conformance.Change{At: entry.Timestamp, Type: entry.Type})
	}
	return status, nil
}

// runCommand sends a command to one replica, and waits until it is in every replica's history.
func (o *Operator) runCommand(ctx context.Context, r conformance.Resource, send func(*admin.Client) (admin.Subscription, error)) error {
	c, err := o.pickAdminClient()
	if err != nil {
		return err
	}
	expected, err := send(c)
	if err != nil {
		return err
	}
	return o.waitOnEveryReplica(ctx, func(c *admin.Client) error {
		s, err := c.GetSubscription(ctx, toRef(r))
		if err == nil && (!s.Ready || s.Paused != expected.Paused || getLastChangeTime(s).Before(getLastChangeTime(expected))) {
			err = fmt.Errorf("the command has not reached %s, where it is %s: %s", c.Address, s.State, s.Message)
		}
		return err
	})
}

func getLastChangeTime(s admin.Subscription) time.Time {
	if len(s.History) == 0 {
		return time.Time{}
	}
	return s.History[len(s.History)-1].Timestamp
}

// Pause implements conformance.Operator.
func (o *Operator) Pause(ctx context.Context, r conformance.Resource) error {
	return o.runCommand(ctx, r, func(c *admin.Client) (admin.Subscription, error) { return c.Pause(ctx, toRef(r)) })
}

// Resume implements conformance.Operator.
func (o *Operator) Resume(ctx context.Context, r conformance.Resource) error {
	return o.runCommand(ctx, r, func(c *admin.Client) (admin.Subscription, error) { return c.Resume(ctx, toRef(r)) })
}

// Replay implements conformance.Operator.
func (o *Operator) Replay(ctx context.Context, r conformance.Resource, from, to string) error {
	return o.runCommand(ctx, r, func(c *admin.Client) (admin.Subscription, error) { return c.Replay(ctx, toRef(r), from, to) })
}

// Parked implements conformance.Operator.
func (o *Operator) Parked(ctx context.Context, r conformance.Resource, limit int) (all []conformance.Parked, err error) {
	c, err := o.pickAdminClient()
	if err != nil {
		return nil, err
	}
	for p, err := range c.ListParked(ctx, toRef(r), admin.Filter{}, "") {
		if err != nil {
			return nil, err
		}
		all = append(all, conformance.Parked{ID: p.ID, EventID: p.EventID, Reason: p.Reason, Attempts: p.Attempts, Status: p.Status})
		if len(all) == limit {
			break
		}
	}
	return all, nil
}

// Redrive implements conformance.Operator.
func (o *Operator) Redrive(ctx context.Context, r conformance.Resource, ids ...string) error {
	c, err := o.pickAdminClient()
	if err == nil {
		_, err = c.Redrive(ctx, toRef(r), admin.Selection{IDs: ids, All: len(ids) == 0}, nil)
	}
	return err
}

// Purge implements conformance.Operator.
func (o *Operator) Purge(ctx context.Context, r conformance.Resource, ids ...string) error {
	c, err := o.pickAdminClient()
	if err == nil {
		_, err = c.Purge(ctx, toRef(r), admin.Selection{IDs: ids, All: len(ids) == 0}, nil)
	}
	return err
}
