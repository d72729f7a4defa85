package rig

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
)

// ownerLabel holds the ID of the process that must remove a container.
const ownerLabel = "dev.backstop.rig.owner"

// Image says where a server's container image comes from.
type Image struct {
	// Official, if set, is preferred. Spec.ContainerCommand must work in both.
	Official string
	// Name tags the image that is built here. Change it when Files change.
	Name string
	// Files maps paths in that image to the files or directories to put there.
	// Symbolic links are followed.
	Files func(ctx context.Context) (map[string]string, error)
}

// Containers reports whether servers run in containers.
func Containers() (bool, error) {
	engine, err := getDockerClient()
	return engine != nil, err
}

// getDockerClient returns nil if servers run as local processes.
var getDockerClient = sync.OnceValues(func() (client.APIClient, error) {
	mode := os.Getenv(EnvContainers)
	if !slices.Contains([]string{"", "off", "required"}, mode) {
		return nil, fmt.Errorf("%s is %q: expected required, off or an empty value", EnvContainers, mode)
	}
	engine, err := findDocker(mode)
	if err != nil && mode == "required" {
		return nil, fmt.Errorf("%s=required, but %w", EnvContainers, err)
	} else if err != nil {
		printStatus("running servers as local processes, not containers: %v", err)
	}
	return engine, nil
})

// findDocker accepts only an engine whose containers can share this machine's
// loopback interface and files.
func findDocker(mode string) (engine client.APIClient, err error) {
	if mode == "off" {
		return nil, fmt.Errorf("%s=off", EnvContainers)
	}
	if runtime.GOOS != "linux" {
		return nil, errors.New("containers share loopback on Linux only")
	}
	if host := os.Getenv("DOCKER_HOST"); host != "" && !strings.HasPrefix(host, "unix://") {
		return nil, errors.New("DOCKER_HOST is not a local socket")
	}
	// Inside a container, testcontainers would report the gateway as the host. Its
	// reaper needs an image from a registry, so removeOrphans replaces it.
	if err := errors.Join(os.Setenv("TESTCONTAINERS_HOST_OVERRIDE", "127.0.0.1"), os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")); err != nil {
		return nil, err
	}
	defer func() { // testcontainers panics on some code paths when it finds no engine
		if p := recover(); p != nil {
			engine, err = nil, fmt.Errorf("no Docker engine is reachable: %v", p)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	found, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return nil, fmt.Errorf("no Docker engine is reachable: %w", err)
	}
	info, err := found.Info(ctx, client.InfoOptions{})
	if err != nil {
		return nil, fmt.Errorf("no Docker engine is reachable: %w", err)
	}
	if !strings.HasPrefix(found.DaemonHost(), "unix://") || info.Info.OperatingSystem == "Docker Desktop" || slices.Contains(info.Info.SecurityOptions, "name=rootless") {
		return nil, errors.New("the Docker engine does not share this machine's loopback")
	}
	removeOrphans(ctx, found)
	return found, nil
}

// removeOrphans removes the containers whose owning process has exited.
func removeOrphans(ctx context.Context, engine client.APIClient) {
	list, _ := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", ownerLabel)})
	for _, c := range list.Items {
		if pid, err := strconv.Atoi(c.Labels[ownerLabel]); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_, _ = engine.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		}
	}
}

var imageMu sync.Mutex

func (i Image) resolve(ctx context.Context, engine client.APIClient) (string, error) {
	imageMu.Lock()
	defer imageMu.Unlock()
	hasImage := func(name string) bool {
		_, err := engine.ImageInspect(ctx, name)
		return err == nil
	}
	if i.Official != "" && !hasImage(i.Official) && os.Getenv(EnvPull) == "true" {
		pull, err := engine.ImagePull(ctx, i.Official, client.ImagePullOptions{})
		if err == nil {
			err = pull.Wait(ctx)
		}
		if err != nil {
			printStatus("cannot pull %s: %v", i.Official, err)
		}
	}
	if i.Official != "" && hasImage(i.Official) {
		return i.Official, nil
	}
	if hasImage(i.Name) {
		return i.Name, nil
	}
	printStatus("building the image %s from local files", i.Name)
	files, err := i.Files(ctx)
	if err != nil {
		return "", err
	}
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { w.CloseWithError(writeTar(w, files)) }()
	response, err := engine.ImageImport(ctx, client.ImageImportSource{Source: r, SourceName: "-"}, i.Name, client.ImageImportOptions{})
	if err != nil {
		return "", fmt.Errorf("importing %s: %w", i.Name, err)
	}
	defer func() { _ = response.Close() }()
	if output, err := io.ReadAll(response); err != nil || !hasImage(i.Name) {
		return "", errors.Join(fmt.Errorf("importing %s: %s", i.Name, output), err)
	}
	return i.Name, nil
}

func writeTar(w io.Writer, files map[string]string) error {
	archive := tar.NewWriter(w)
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}); err != nil {
		return err
	}
	for archivePath, sourcePath := range files {
		if err := addToTar(archive, strings.TrimPrefix(archivePath, "/"), sourcePath); err != nil {
			return err
		}
	}
	return archive.Close()
}

func addToTar(archive *tar.Writer, archivePath, sourcePath string) error {
	info, err := os.Stat(sourcePath)
	if err != nil {
		return err
	}
	if info.IsDir() {
		var entries []fs.DirEntry
		entries, err = os.ReadDir(sourcePath)
		for _, e := range entries {
			err = errors.Join(err, addToTar(archive, path.Join(archivePath, e.Name()), filepath.Join(sourcePath, e.Name())))
		}
		return err
	}
	content, err := os.ReadFile(sourcePath)
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: archivePath, Mode: 0o755, Size: int64(len(content))})
	}
	if err == nil {
		_, err = archive.Write(content)
	}
	return err
}
