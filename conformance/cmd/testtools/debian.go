package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"backstop.dev/conformance/rig"
)

// fontConfig adds the unpacked fonts to the system's, of which there may be none.
const fontConfig = `<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <dir>/usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
`

// unpackDebianPackages returns a cached directory that holds the files of packages
// and of their uninstalled dependencies. It installs nothing and runs no package
// script, so it needs no root and starts no service.
func unpackDebianPackages(ctx context.Context, packages []string) (string, error) {
	if !isInstalled("apt-get") {
		return "", errors.New("this system has no apt-get")
	}
	return rig.Cached("debian-"+packages[0], func(root string) error {
		fmt.Fprintln(os.Stderr, "testtools: fetching the Debian packages", strings.Join(packages, ", "))
		aptDirectory := filepath.Join(root, "apt")
		archives, err := downloadDebianPackages(ctx, aptDirectory, packages)
		if err != nil {
			return err
		}
		for _, archive := range archives {
			if err := runCommand(ctx, "dpkg-deb", "--extract", archive, root); err != nil {
				return err
			}
		}
		return errors.Join(os.RemoveAll(aptDirectory), os.WriteFile(filepath.Join(root, "fonts.conf"), []byte(fontConfig), 0o644))
	})
}

// downloadDebianPackages uses the system's sources and keys, with package lists of
// its own in aptDirectory, and returns the paths of the archives.
func downloadDebianPackages(ctx context.Context, aptDirectory string, packages []string) ([]string, error) {
	lists, archives := filepath.Join(aptDirectory, "lists"), filepath.Join(aptDirectory, "archives")
	for _, directory := range []string{lists, archives} {
		if err := os.MkdirAll(filepath.Join(directory, "partial"), 0o755); err != nil {
			return nil, err
		}
	}
	// The system's lock needs root, and guards only what this command does not write.
	options := []string{"-qq", "-o", "Debug::NoLocking=true", "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + aptDirectory}
	if err := runCommand(ctx, "apt-get", slices.Concat(options, []string{"update"})...); err != nil {
		return nil, err
	}
	download := []string{"install", "--download-only", "--no-install-recommends"}
	if err := runCommand(ctx, "apt-get", slices.Concat(options, download, packages)...); err != nil {
		return nil, err
	}
	return filepath.Glob(filepath.Join(archives, "*.deb"))
}

// getDebianEnvironment returns the variables by which a program under root finds
// its shared libraries and fonts.
func getDebianEnvironment(root string) []string {
	var libraryDirectories []string
	for _, pattern := range []string{"lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/pulseaudio"} {
		matches, _ := filepath.Glob(filepath.Join(root, pattern)) // the patterns are well formed
		libraryDirectories = append(libraryDirectories, matches...)
	}
	return []string{"LD_LIBRARY_PATH=" + strings.Join(libraryDirectories, ":"), "FONTCONFIG_FILE=" + filepath.Join(root, "fonts.conf")}
}

func runCommand(ctx context.Context, name string, args ...string) error {
	if output, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}
