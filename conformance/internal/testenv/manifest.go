package testenv

import (
	"context"

	"backstop.dev/conformance/harness"
)

func (c *Context) getManifestReader() harness.ManifestReader {
	c.Helper()
	reader, ok := c.Deployment.Deployment.(harness.ManifestReader)
	if !ok {
		c.Fatalf("%T does not implement ManifestReader, but Profile.ReadsManifests is true", c.Deployment.Deployment)
	}
	return reader
}

// ApplyToReplica requires ManifestReader.ApplyToReplica to succeed.
func (c *Context) ApplyToReplica(index int, resources ...harness.Resource) {
	c.Helper()
	c.RequireNoError(c.getManifestReader().ApplyToReplica(c.NewCallContext(), index, resources...), "applying to one replica")
}

// WaitUntilVisible requires ManifestReader.WaitVisible to succeed.
func (c *Context) WaitUntilVisible(subscription harness.Resource) {
	c.Helper()
	c.RequireNoError(c.getManifestReader().WaitVisible(c.NewCallContext(), subscription), "waiting for "+subscription.String())
}

// StartReplicaWithoutWaiting is a barrier whose action is ManifestReader.StartReplica.
func (c *Context) StartReplicaWithoutWaiting() {
	c.Helper()
	reader := c.getManifestReader()
	c.runProcessAction("start a replica", func(ctx context.Context, _ harness.Supervisor) error { return reader.StartReplica(ctx) })
}
