package main

import (
	"context"

	"backstop.dev/conformance/rig"
)

func init() {
	serverStarters["kafka"] = func(ctx context.Context) (*rig.Server, error) {
		k, err := rig.StartKafka(ctx, rig.KafkaOptions{Address: "127.0.0.1:19092", Optimize: true, Detached: true})
		if err != nil {
			return nil, err
		}
		return k.Nodes[0], nil
	}
}
