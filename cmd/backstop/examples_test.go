package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const repositoryRoot = "../.."

func TestExamplesAreValidAloneAndTogether(t *testing.T) {
	paths := []string{filepath.Join(repositoryRoot, "examples")}
	err := filepath.WalkDir(paths[0], func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".yaml" {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) < 5 {
		t.Fatalf("found %q, %v", paths, err)
	}
	for _, path := range paths {
		if out, status := runCommand(t, "", "validate", "--strict", "-f", path); status != 0 {
			t.Errorf("%s:\n%s", path, out)
		}
	}
}

var (
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")
	// A block without a top-level apiVersion is a fragment.
	fullManifest = regexp.MustCompile(`(?m)^apiVersion:`)
	// A block may reference resources that it does not define.
	danglingReferenceError = regexp.MustCompile(`there is no |no such ConfigMap|does not exist|needs a Kubernetes cluster`)
)

func TestManifestsInTheDocsAreValid(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(repositoryRoot, "docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	rootPages, err := filepath.Glob(filepath.Join(repositoryRoot, "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	checkedCount := 0
	for _, page := range append(pages, rootPages...) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range yamlBlock.FindAllStringSubmatch(string(text), -1) {
			block := match[1]
			if !fullManifest.MatchString(block) {
				continue
			}
			checkedCount++
			out, _ := runCommand(t, block, "validate", "-f", "-")
			for line := range strings.Lines(out) {
				if strings.Contains(line, ": error: ") && !danglingReferenceError.MatchString(line) {
					t.Errorf("%s: %s%s", page, line, block)
				}
			}
		}
	}
	if checkedCount == 0 {
		t.Error("the docs have no manifests")
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	demo := exec.Command(filepath.Join(repositoryRoot, "examples", "demo", "run.sh"), executable)
	demo.Env = append(os.Environ(), runMainVariable+"=1")
	output, err := demo.CombinedOutput()
	out := string(output)
	if err != nil || !strings.Contains(out, "admin address is http://127.0.0.1:") || strings.Count(out, " 202  attempt") != 3 {
		t.Fatalf("%v:\n%s", err, out)
	}
	gaps := regexp.MustCompile(`\+([0-9.]+)s .* id=order-1\n`).FindAllStringSubmatch(out, -1)
	if len(gaps) < 4 {
		t.Fatalf("the waits did not reach the cap:\n%s", out)
	}
	// With no cap, the retry that ends the outage would come after 8 seconds.
	for i, match := range gaps {
		expected := min(0.25*float64(int(1)<<i), 2)
		if gap, _ := strconv.ParseFloat(match[1], 64); gap < expected || gap >= 8 {
			t.Errorf("retry %d came after %vs, expected %vs", i+1, gap, expected)
		}
	}
}
