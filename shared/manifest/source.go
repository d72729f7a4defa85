package manifest

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxBytes limits the size of all manifests together.
const maxBytes = 32 << 20

// stdinPath is the path that means standard input.
const stdinPath = "-"

// File is the content of one manifest file.
type File struct {
	Name string
	Data []byte
}

// Source is where manifests come from. It is not for concurrent use.
type Source struct {
	// Paths are files, directories, and "-" for Stdin.
	Paths []string
	// Recursive also reads the subdirectories.
	Recursive bool
	Stdin     io.Reader

	// streams holds what came from standard input and pipes, which can be read only once.
	streams map[string][]byte
	// seen and files are as of the last read, and are the baseline for Watch.
	seen  listing
	files []File
}

// entry is a file as it was when listed. A stream has no info.
type entry struct {
	name string
	info fs.FileInfo
}

// listing is the files of a Source, or the error from listing them.
type listing struct {
	entries []entry
	err     error
}

// Read returns the content of every file, in the order of Paths and then of names.
func (s *Source) Read() ([]File, error) {
	s.seen = s.list()
	files, err := s.read(s.seen)
	s.files = files
	return files, err
}

func (s *Source) list() (l listing) {
	for _, path := range s.Paths {
		if _, streamed := s.streams[path]; streamed || path == stdinPath {
			l.entries = append(l.entries, entry{name: path})
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
		case info.IsDir():
			err = s.listDirectory(&l, path)
		case info.Mode().IsRegular():
			l.entries = append(l.entries, entry{filepath.Clean(path), info})
		default:
			l.entries = append(l.entries, entry{name: path})
		}
		if err != nil {
			return listing{err: err}
		}
	}
	return l
}

// listDirectory skips hidden names: editors' temporary files, and the directories
// behind the symbolic links of a mounted ConfigMap.
func (s *Source) listDirectory(l *listing, directory string) error {
	children, err := os.ReadDir(directory)
	if err != nil {
		return err
	}
	for _, child := range children {
		path, extension := filepath.Join(directory, child.Name()), filepath.Ext(child.Name())
		switch {
		case strings.HasPrefix(child.Name(), ".") || child.Name() == "kustomization"+extension:
		case child.IsDir() && s.Recursive:
			if err := s.listDirectory(l, path); err != nil {
				return err
			}
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(extension)):
			info, err := os.Stat(path)
			if err != nil {
				return err
			}
			if info.Mode().IsRegular() {
				l.entries = append(l.entries, entry{path, info})
			}
		}
	}
	return nil
}

func (s *Source) read(l listing) (files []File, err error) {
	remainingBytes, done := maxBytes, map[string]bool{}
	for _, e := range l.entries {
		if done[e.name] {
			continue
		}
		done[e.name] = true
		file := File{Name: e.name}
		if e.name == stdinPath {
			file.Name = "stdin"
		}
		if file.Data, err = s.readContent(e, remainingBytes+1); err != nil {
			return nil, err
		}
		if remainingBytes -= len(file.Data); remainingBytes < 0 {
			return nil, fmt.Errorf("%s: the manifests are larger than the limit of %d MiB in all", file.Name, maxBytes>>20)
		}
		files = append(files, file)
	}
	return files, l.err
}

func (s *Source) readContent(e entry, limit int) ([]byte, error) {
	if data, ok := s.streams[e.name]; ok {
		return data, nil
	}
	reader := s.Stdin
	if e.name != stdinPath {
		file, err := os.Open(e.name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		reader = file
	}
	data, err := io.ReadAll(io.LimitReader(reader, int64(limit)))
	if err == nil && e.info == nil {
		if s.streams == nil {
			s.streams = map[string][]byte{}
		}
		s.streams[e.name] = data
	}
	return data, err
}
