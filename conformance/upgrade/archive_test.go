package upgrade

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"backstop.dev/shared/admin"
)

// The entries of a fixture's archive.
const storageDirectory, reportFile = "storage", "report.json"

// report is what the admin API of the release returned before it stopped.
type report struct {
	StoppedAt time.Time `json:"stoppedAt"`
	// Subscriptions is keyed by the scenario's name.
	Subscriptions map[string]subscriptionReport `json:"subscriptions"`
}

type subscriptionReport struct {
	Status admin.Subscription  `json:"status"`
	Parked []admin.ParkedEvent `json:"parked"`
}

func writeJSON(t *testing.T, path string, value any) {
	encoded, err := json.Marshal(value)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(path, encoded, 0o600))
}

func readJSON(t *testing.T, path string, value any) {
	encoded, err := os.ReadFile(path)
	requireNoError(t, err)
	requireNoError(t, json.Unmarshal(encoded, value))
}

// writeArchive stores the names and contents under directory. Unlike tar.Writer.AddFS,
// it leaves out the user names of this machine.
func writeArchive(t *testing.T, path, directory string) {
	var compressed bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&compressed, gzip.BestCompression)
	requireNoError(t, err)
	archive := tar.NewWriter(compressor)
	requireNoError(t, fs.WalkDir(os.DirFS(directory), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700})
		}
		content, err := os.ReadFile(filepath.Join(directory, name))
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	}))
	requireNoError(t, errors.Join(archive.Close(), compressor.Close()))
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	requireNoError(t, os.WriteFile(path, compressed.Bytes(), 0o644))
}

// extractArchive returns a temporary directory with the contents of the archive at path.
func extractArchive(t *testing.T, path string) string {
	file, err := os.Open(path)
	requireNoError(t, err)
	defer file.Close()
	decompressor, err := gzip.NewReader(file)
	requireNoError(t, err)
	root, err := os.OpenRoot(t.TempDir())
	requireNoError(t, err)
	defer root.Close()
	archive := tar.NewReader(decompressor)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return root.Name()
		}
		requireNoError(t, err)
		if header.Typeflag == tar.TypeDir {
			requireNoError(t, root.MkdirAll(filepath.Clean(header.Name), 0o700))
			continue
		}
		content, err := io.ReadAll(archive)
		requireNoError(t, err)
		requireNoError(t, root.WriteFile(header.Name, content, 0o600))
	}
}
