package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
	"backstop.dev/conformance/serve"
)

const (
	nodeCount = 3
	topicName = "events"
)

// cluster is the servers of a backend. Dispatchers reach them only through proxies.
type cluster struct {
	channel conformance.Resource
	flags   []string
	nodes   []*rig.Server
	proxies []*proxy
	// listLeaders returns the nodes that lead the channel's data.
	listLeaders func(context.Context) ([]*rig.Server, error)
	// checkReplication returns an error unless every node has all the data.
	checkReplication func(context.Context) error
}

func startCluster(ctx context.Context, backend string) (c *cluster, err error) {
	c = &cluster{channel: serve.JetStreamChannel}
	switch backend {
	case "embedded":
	case "jetstream":
		err = c.startNATS(ctx)
	case "kafka":
		err = c.startKafka(ctx)
	default:
		err = fmt.Errorf("unknown backend %q", backend)
	}
	if err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// addProxy puts a proxy in front of a node, and returns its address.
func (c *cluster) addProxy(node string) (string, error) {
	proxyAddress, err := rig.FreeAddress()
	if err != nil {
		return "", err
	}
	p, err := startProxy(proxyAddress, node)
	if err == nil {
		c.proxies = append(c.proxies, p)
	}
	return proxyAddress, err
}

// waitForReplication waits until all data is on every node, so that another node may fail.
func (c *cluster) waitForReplication(ctx context.Context) error {
	return retryUntilSuccess(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return c.checkReplication(ctx)
	})
}

func (c *cluster) close() (err error) {
	for _, p := range c.proxies {
		err = errors.Join(err, p.close())
	}
	for _, node := range c.nodes {
		err = errors.Join(err, node.Close())
	}
	return err
}

func (x *experiment) findLeader(ctx context.Context, parameters faultParameters) (leader *rig.Server, err error) {
	err = retryUntilSuccess(ctx, func() error {
		leaders, err := x.cluster.listLeaders(ctx)
		if len(leaders) == 0 {
			return errors.Join(errors.New("the cluster has no leader"), err)
		}
		leader = selectItem(parameters, leaders)
		return nil
	})
	return leader, err
}
