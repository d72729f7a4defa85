package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// program is an executable that tests look up in PATH.
type program struct {
	name string
	// alternatives are other names or paths that the tests accept.
	alternatives []string
	// debianPackages provide the program, at debianPath.
	debianPackages []string
	debianPath     string
	// brewArguments follow "brew install" in the error for a missing program.
	brewArguments string
}

var programs = []program{
	{name: "kcat", debianPackages: []string{"kcat"}, debianPath: "usr/bin/kcat", brewArguments: "kcat"},
	{name: "promtool", debianPackages: []string{"prometheus"}, debianPath: "usr/bin/promtool", brewArguments: "prometheus"},
	{
		name:           "chromium",
		alternatives:   []string{"chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"},
		debianPackages: []string{"chromium", "fonts-liberation"},
		debianPath:     "usr/lib/chromium/chromium",
		brewArguments:  "--cask google-chrome",
	},
}

// install puts a launcher for p in outputDirectory, unless p is already installed.
func (p program) install(ctx context.Context, outputDirectory string) error {
	if isInstalled(p.name) || slices.ContainsFunc(p.alternatives, isInstalled) {
		return nil
	}
	root, err := unpackDebianPackages(ctx, p.debianPackages)
	path := filepath.Join(root, p.debianPath)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return fmt.Errorf("%s is not in PATH: install it (on macOS: brew install %s), because fetching it failed: %w", p.name, p.brewArguments, err)
	}
	return writeLauncher(outputDirectory, p.name, path, getDebianEnvironment(root)...)
}

func isInstalled(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}

// writeLauncher writes a script that runs path with the NAME=value pairs in environment.
func writeLauncher(outputDirectory, name, path string, environment ...string) error {
	var script strings.Builder
	script.WriteString("#!/bin/sh\nexec env")
	for _, word := range append(environment, path) {
		script.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
	}
	return os.WriteFile(filepath.Join(outputDirectory, name), []byte(script.String()+" \"$@\"\n"), 0o755)
}
