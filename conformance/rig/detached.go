package rig

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/moby/client"
)

// detachedServer is the record that RecordDetached writes and RemoveDetachedServers reads.
type detachedServer struct {
	Container string
	PID       int
	Dir       string
}

// RecordDetached records a Detached server, for RemoveDetachedServers to find in a later process.
func (s *Server) RecordDetached() error {
	record := detachedServer{PID: s.PID(), Dir: s.Dir}
	if c, ok := s.runner.(*containerRunner); ok {
		record.Container = c.GetContainerID()
	}
	path, err := getCachePath("left-" + filepath.Base(s.Dir) + ".json")
	if err != nil {
		return err
	}
	data, _ := json.Marshal(record) // strings and integers always encode
	return os.WriteFile(path, data, 0o600)
}

// RemoveDetachedServers kills every server that RecordDetached recorded, and deletes its data.
func RemoveDetachedServers(ctx context.Context) error {
	pattern, err := getCachePath("left-*.json")
	if err != nil {
		return err
	}
	paths, err := filepath.Glob(pattern)
	for _, path := range paths {
		err = errors.Join(err, removeDetachedServer(ctx, path))
	}
	return err
}

func removeDetachedServer(ctx context.Context, path string) error {
	var record detachedServer
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err == nil {
		err = record.kill(ctx)
	}
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(record.Dir), os.Remove(path))
}

func (d detachedServer) kill(ctx context.Context) error {
	if d.Container == "" {
		// After a reboot, PID may belong to another process. The server's arguments
		// contain Dir.
		isServerRunning := func(ctx context.Context) bool {
			args, _ := exec.CommandContext(ctx, "ps", "-ww", "-o", "args=", "-p", strconv.Itoa(d.PID)).Output()
			return strings.Contains(string(args), d.Dir)
		}
		if !isServerRunning(ctx) {
			return nil
		}
		return errors.Join(syscall.Kill(d.PID, syscall.SIGKILL), waitUntil(ctx, func(ctx context.Context) bool { return !isServerRunning(ctx) }))
	}
	engine, err := getDockerClient()
	if engine == nil {
		return errors.Join(errors.New("a container was left running, but Docker is not in use now"), err)
	}
	list, err := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("id", d.Container)})
	if err == nil && len(list.Items) > 0 {
		_, err = engine.ContainerRemove(ctx, d.Container, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	}
	return err
}
