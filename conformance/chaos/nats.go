package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"backstop.dev/conformance/rig"
)

func (c *cluster) startNATS(ctx context.Context) error {
	servers, err := rig.StartNATS(ctx, rig.NATSOptions{Nodes: nodeCount})
	if err != nil {
		return err
	}
	c.nodes = servers.Nodes
	var urls []string
	for _, node := range c.nodes {
		proxyAddress, err := c.addProxy(node.Addresses[0])
		if err != nil {
			return err
		}
		urls = append(urls, "nats://"+proxyAddress)
	}
	c.flags = []string{"--nats-url", strings.Join(urls, ","), "--nats-replicas", fmt.Sprint(nodeCount)}
	c.listLeaders = func(ctx context.Context) (leaders []*rig.Server, err error) {
		all, err := listStreams(ctx, servers)
		for _, stream := range all {
			for i, node := range c.nodes {
				if stream.Cluster != nil && stream.Cluster.Leader == fmt.Sprint("n", i) {
					leaders = append(leaders, node)
				}
			}
		}
		return leaders, err
	}
	c.checkReplication = func(ctx context.Context) error {
		all, err := listStreams(ctx, servers)
		for _, stream := range all {
			isLagging := func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Offline }
			if stream.Cluster == nil || stream.Cluster.Leader == "" || slices.ContainsFunc(stream.Cluster.Replicas, isLagging) {
				return fmt.Errorf("stream %s lacks a leader or a current replica", stream.Config.Name)
			}
		}
		return err
	}
	return nil
}

func listStreams(ctx context.Context, servers *rig.NATS) (all []*jetstream.StreamInfo, err error) {
	js, err := servers.Connect()
	if err != nil {
		return nil, err
	}
	defer js.Conn().Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	list := js.ListStreams(ctx)
	for stream := range list.Info() {
		all = append(all, stream)
	}
	if len(all) == 0 {
		return nil, errors.Join(errors.New("no stream is listed"), list.Err())
	}
	return all, list.Err()
}
