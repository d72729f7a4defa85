package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

type containerRunner struct {
	testcontainers.Container
	engine client.APIClient
}

func newContainer(ctx context.Context, engine client.APIClient, spec Spec) (runner, error) {
	image, err := spec.Image.resolve(ctx, engine)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{}
	if !spec.Detached {
		labels[ownerLabel] = strconv.Itoa(os.Getpid())
	}
	c, err := testcontainers.GenericContainer(ctx, testcontainers.GenericContainerRequest{
		Image: image, Entrypoint: spec.ContainerCommand, Cmd: spec.Args, Labels: labels,
		ConfigModifier: func(c *container.Config) {
			c.User, c.WorkingDir = fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), spec.Dir
		},
		HostConfigModifier: func(c *container.HostConfig) {
			c.NetworkMode, c.Binds = "host", []string{spec.Dir + ":" + spec.Dir}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("creating a container for %s: %w", spec.Name, err)
	}
	printStatus("%s runs in a container of %s", spec.Name, image)
	// The container has not started yet. Callers check Spec.Addresses; this checks the
	// host that testcontainers reports, with an arbitrary port.
	host, err := c.Host(ctx)
	if err == nil {
		err = CheckLoopback(net.JoinHostPort(host, "1"))
	}
	return &containerRunner{c, engine}, err
}

func (c *containerRunner) start(ctx context.Context) error { return c.Start(ctx) }

func (c *containerRunner) sendSignal(ctx context.Context, s syscall.Signal) error {
	_, err := c.engine.ContainerKill(ctx, c.GetContainerID(), client.ContainerKillOptions{Signal: strconv.Itoa(int(s))})
	return err
}

func (c *containerRunner) getPID(ctx context.Context) int {
	state, err := c.State(ctx)
	if err != nil {
		return 0
	}
	return state.Pid
}

func (c *containerRunner) readLogs(ctx context.Context) string {
	r, err := c.Logs(ctx)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = r.Close() }()
	text, _ := io.ReadAll(r)
	return string(text)
}

func (c *containerRunner) remove(ctx context.Context) error { return c.Terminate(ctx) }
