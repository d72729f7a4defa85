package manifest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"backstop.dev/shared/manifest"
)

// watchedDirectory is a real directory, watched on synctest's clock.
type watchedDirectory struct {
	*testing.T
	dir string
	// prepareDuration is how long the files take to prepare.
	prepareDuration time.Duration
	mu              sync.Mutex
	seen            []string
}

func (d *watchedDirectory) path(name string) string { return filepath.Join(d.dir, name) }

func (d *watchedDirectory) requireNoError(errs ...error) {
	d.Helper()
	if err := errors.Join(errs...); err != nil {
		d.Fatal(err)
	}
}

func (d *watchedDirectory) write(name, text string) {
	d.requireNoError(os.MkdirAll(filepath.Dir(d.path(name)), 0o700), os.WriteFile(d.path(name), []byte(text), 0o600))
}

func (d *watchedDirectory) replace(name, text string) {
	d.write(".new", text)
	d.requireNoError(os.Rename(d.path(".new"), d.path(name)))
}

func joinContents(files []manifest.File, err error) (text string) {
	if err != nil {
		return "error"
	}
	for _, file := range files {
		text += string(file.Data)
	}
	return text
}

func (d *watchedDirectory) watch(name string) {
	source := &manifest.Source{Paths: []string{d.path(name), "-"}, Stdin: strings.NewReader("!")}
	_, err := source.Read()
	d.requireNoError(err)
	go source.Watch(d.Context(), func(files []manifest.File, err error) func() {
		time.Sleep(d.prepareDuration)
		return func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.seen = append(d.seen, joinContents(files, err))
		}
	})
	// Edits then fall between polls.
	time.Sleep(time.Millisecond)
}

// collectAfter returns what the watcher has reported once elapsed has passed.
func (d *watchedDirectory) collectAfter(elapsed time.Duration) (seen []string) {
	synctest.Sleep(elapsed)
	d.mu.Lock()
	defer d.mu.Unlock()
	seen, d.seen = d.seen, nil
	return seen
}

func (d *watchedDirectory) assertApplied(elapsed time.Duration, expected ...string) {
	d.Helper()
	if got := d.collectAfter(elapsed); !slices.Equal(got, expected) {
		d.Fatalf("got %q, expected %q", got, expected)
	}
}

const reloadTimeout = 500 * time.Millisecond

func TestWatch(t *testing.T) {
	for name, scenario := range map[string]func(d *watchedDirectory){
		"an edit in place": func(d *watchedDirectory) {
			d.watch("a.yaml")
			d.write("a.yaml", "second")
			d.assertApplied(reloadTimeout, "second!")
			d.assertApplied(time.Minute)
		},
		"a slow load, while the file settles": func(d *watchedDirectory) {
			d.prepareDuration = 800 * time.Millisecond
			d.watch("a.yaml")
			d.write("a.yaml", "second")
			d.assertApplied(950*time.Millisecond, "second!")
		},
		"a write during a slow load": func(d *watchedDirectory) {
			d.prepareDuration = 800 * time.Millisecond
			d.watch("a.yaml")
			d.write("a.yaml", "half")
			d.assertApplied(300 * time.Millisecond)
			d.write("a.yaml", "half and half")
			d.assertApplied(time.Minute, "half and half!")
		},
		"a save by rename": func(d *watchedDirectory) {
			d.watch("a.yaml")
			d.replace("a.yaml", "two")
			d.assertApplied(reloadTimeout, "two!")
		},
		"a save that moves the old file away first": func(d *watchedDirectory) {
			d.watch(".")
			d.requireNoError(os.Rename(d.path("a.yaml"), d.path("a.yaml~")))
			d.assertApplied(200 * time.Millisecond)
			d.write("a.yaml", "two")
			d.assertApplied(reloadTimeout, "two!")
		},
		"a slow writer": func(d *watchedDirectory) {
			d.watch("a.yaml")
			for n := range 10 {
				d.write("a.yaml", strings.Repeat("x", n+4))
				d.assertApplied(300 * time.Millisecond)
			}
			d.assertApplied(reloadTimeout, strings.Repeat("x", 13)+"!")
		},
		"a shell's redirection": func(d *watchedDirectory) {
			d.watch("a.yaml")
			d.write("a.yaml", "")
			d.assertApplied(5 * time.Second)
			d.write("a.yaml", "two")
			d.assertApplied(reloadTimeout, "two!")
			d.write("a.yaml", "")
			d.assertApplied(11*time.Second, "!")
		},
		"another file's save during a redirection": func(d *watchedDirectory) {
			d.write("b.yaml", "old")
			d.watch(".")
			d.write("a.yaml", "")
			d.assertApplied(time.Second)
			d.replace("b.yaml", "new")
			d.assertApplied(5 * time.Second)
			d.write("a.yaml", "two")
			d.assertApplied(reloadTimeout, "twonew!")
		},
		"renames without a pause": func(d *watchedDirectory) {
			d.watch("a.yaml")
			var seen []string
			for n := range 40 {
				// Keeping the old file stops its inode from being used again.
				d.requireNoError(os.Link(d.path("a.yaml"), d.path(fmt.Sprint(".old", n))))
				d.replace("a.yaml", fmt.Sprint(n))
				seen = append(seen, d.collectAfter(20*time.Millisecond)...)
			}
			if during := len(seen); during < 2 || !slices.Contains(append(seen, d.collectAfter(reloadTimeout)...), "39!") {
				d.Errorf("got %q", seen)
			}
		},
		"files that come and go": func(d *watchedDirectory) {
			d.watch(".")
			d.write("b.yml", "two")
			d.assertApplied(reloadTimeout, "onetwo!")
			d.requireNoError(os.Remove(d.path("a.yaml")))
			d.assertApplied(reloadTimeout, "two!")
		},
		"a named file that is missing for a while": func(d *watchedDirectory) {
			d.watch("a.yaml")
			d.requireNoError(os.Remove(d.path("a.yaml")))
			d.assertApplied(time.Minute, "error")
			d.write("a.yaml", "one")
			d.assertApplied(reloadTimeout, "one!")
		},
		"a mounted ConfigMap": func(d *watchedDirectory) {
			d.write("..1/b.yaml", "old")
			d.write("..2/b.yaml", "new")
			d.requireNoError(os.Symlink("..1", d.path("..data")), os.Symlink("..data/b.yaml", d.path("b.yaml")))
			d.watch(".")
			d.requireNoError(os.Symlink("..2", d.path("..next")), os.Rename(d.path("..next"), d.path("..data")), os.RemoveAll(d.path("..1")))
			d.assertApplied(reloadTimeout, "onenew!")
		},
		"an edit that keeps size and time": func(d *watchedDirectory) {
			info, err := os.Stat(d.path("a.yaml"))
			d.requireNoError(err)
			d.watch("a.yaml")
			d.write("a.yaml", "two")
			d.requireNoError(os.Chtimes(d.path("a.yaml"), time.Time{}, info.ModTime()))
			d.assertApplied(3*time.Second, "two!")
		},
		"no change of content": func(d *watchedDirectory) {
			d.watch(".")
			d.replace("a.yaml", "one")
			d.write(".a.yaml.swp", "ignored")
			d.assertApplied(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := &watchedDirectory{T: t, dir: t.TempDir()}
				d.write("a.yaml", "one")
				scenario(d)
			})
		})
	}
}

func TestWhichFilesAreRead(t *testing.T) {
	d := &watchedDirectory{T: t, dir: t.TempDir()}
	for _, name := range []string{"b.yml", "a.json", "c.YAML", "notes.txt", ".hidden.yaml", "kustomization.yaml", "sub/d.yaml"} {
		d.write(name, name+" ")
	}
	for expected, source := range map[string]manifest.Source{
		"a.json b.yml c.YAML ":            {Paths: []string{d.dir}},
		"a.json b.yml c.YAML sub/d.yaml ": {Paths: []string{d.dir}, Recursive: true},
		"notes.txt b.yml a.json c.YAML ":  {Paths: []string{d.path("notes.txt"), d.dir + "/./b.yml", d.dir}},
		"error":                           {Paths: []string{d.path("missing")}},
	} {
		if got := joinContents(source.Read()); got != expected {
			t.Errorf("got %q, expected %q", got, expected)
		}
	}
}

type infiniteReader struct{}

func (infiniteReader) Read(p []byte) (int, error) { return len(p), nil }

func TestOversizedInputIsRejected(t *testing.T) {
	source := manifest.Source{Paths: []string{"-"}, Stdin: infiniteReader{}}
	if _, err := source.Read(); err == nil || !strings.Contains(err.Error(), "limit of 32 MiB") {
		t.Errorf("got %v", err)
	}
}
