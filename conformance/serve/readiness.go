package serve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/shared/admin"
)

// WaitReady implements conformance.Deployment.
func (d *Dispatcher) WaitReady(ctx context.Context, r conformance.Resource) error {
	generation := d.manifest.getGeneration(r)
	check := func(c *admin.Client) error { return checkReady(ctx, c, r, generation) }
	firstWait, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if d.waitOnEveryReplica(firstWait, check) == nil {
		return nil
	}
	// One invalid resource blocks every other case's edits, so its namespace is removed from the file.
	siblings := d.manifest.listNamespace(r.Metadata.Namespace)
	if err := d.Admit(ctx, siblings...); err != nil {
		return errors.Join(err, d.manifest.delete(siblings))
	}
	return d.waitOnEveryReplica(ctx, check)
}

// WaitVisible implements conformance.ManifestReader.
func (d *Dispatcher) WaitVisible(ctx context.Context, r conformance.Resource) error {
	return d.waitOnEveryReplica(ctx, func(c *admin.Client) error {
		_, err := c.GetSubscription(ctx, toRef(r))
		return err
	})
}

func checkReady(ctx context.Context, c *admin.Client, r conformance.Resource, generation int64) error {
	if isSubscription(r) {
		s, err := c.GetSubscription(ctx, toRef(r))
		if err == nil && (!s.Ready || s.Generation < generation) {
			err = fmt.Errorf("the state is %s at generation %d, expected %d: %s", s.State, s.Generation, generation, s.Message)
		}
		return err
	}
	if err := checkReady(ctx, c, sentinelSubscription, generation); err != nil || r.APIVersion == "v1" { // A ConfigMap or a Secret has no status.
		return err
	}
	topic, err := c.GetTopic(ctx, toRef(r))
	if err == nil && !topic.Ready {
		err = errors.New(topic.Message)
	}
	return err
}

// Delete implements conformance.Deployment.
func (d *Dispatcher) Delete(ctx context.Context, resources ...conformance.Resource) error {
	if err := d.manifest.delete(resources); err != nil {
		return err
	}
	generation := d.manifest.getGeneration(sentinelSubscription)
	return d.waitOnEveryReplica(ctx, func(c *admin.Client) error { return checkReady(ctx, c, sentinelSubscription, generation) })
}

func isSubscription(r conformance.Resource) bool {
	return r.Kind == "Subscription" || r.Kind == "Trigger"
}
