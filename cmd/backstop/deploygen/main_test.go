package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDeployIsUpToDate(t *testing.T) {
	files, err := generateFiles()
	if err != nil {
		t.Fatal(err)
	}
	for name, expected := range files {
		got, err := os.ReadFile(filepath.Join("../../../deploy", name))
		if diff := cmp.Diff(string(got), string(expected)); err != nil || diff != "" {
			t.Errorf("deploy/%s is out of date: run make generate\n%v\n%.1000s", name, err, diff)
		}
	}
}

func TestDeepCopyMethodsAreUpToDate(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: builds controller-gen")
	}
	for _, directory := range []string{"shared/apis", "shared/filter"} {
		generator := exec.CommandContext(t.Context(), "go", "tool", "controller-gen", "object", "paths=backstop.dev/"+directory, "output:stdout")
		generator.Stderr = t.Output()
		expected, err := generator.Output()
		if err != nil {
			t.Fatal(err)
		}
		got, err := os.ReadFile(filepath.Join("../../..", directory, "zz_generated.deepcopy.go"))
		if diff := cmp.Diff(string(got), string(expected)); err != nil || diff != "" {
			t.Errorf("%s is out of date: run make generate\n%v\n%.1000s", directory, err, diff)
		}
	}
}
