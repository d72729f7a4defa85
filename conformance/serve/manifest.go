package serve

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"backstop.dev/conformance"
)

// A topic's status has no observed generation, and a deleted resource has no
// status. So every edit also increments the generation of sentinelSubscription,
// which receives no event.
var (
	sentinelChannel      = InMemoryChannel.Named("harness", "sentinel")
	sentinelSubscription = sentinelChannel.Subscriber("sentinel", conformance.Fields{"uri": "http://127.0.0.1:1"})
)

// manifest is the applied resources, and a file of them for each replica.
type manifest struct {
	// mu is held while the files are written, so that an older edit cannot overwrite a newer one.
	mu        sync.Mutex
	resources resourceSet
	// overridesByPath has an entry for each file: the resources that differ in it.
	overridesByPath map[string]resourceSet
	// editCount at a resource's last edit is its generation.
	editCount int64
}

// resourceSet maps Resource.String to the resource.
type resourceSet map[string]conformance.Resource

// addFile writes the file at path, and rewrites it on each edit until removeFile.
func (m *manifest) addFile(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.overridesByPath[path] = resourceSet{}
	return m.writeFile(path)
}

func (m *manifest) removeFile(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.overridesByPath, path)
}

func (m *manifest) apply(resources []conformance.Resource) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.editCount++
	for _, r := range slices.Concat(resources, []conformance.Resource{sentinelSubscription}) {
		r.Metadata.Generation = m.editCount
		m.removeOverrides(r)
		m.resources[r.String()] = r
	}
	var err error
	for path := range m.overridesByPath {
		err = errors.Join(err, m.writeFile(path))
	}
	return err
}

// applyToFile edits only the file at path, and returns the generation of the edit.
func (m *manifest) applyToFile(path string, resources []conformance.Resource) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.editCount++
	for _, r := range slices.Concat(resources, []conformance.Resource{sentinelSubscription}) {
		r.Metadata.Generation = m.editCount
		m.overridesByPath[path][r.String()] = r
	}
	return m.editCount, m.writeFile(path)
}

func (m *manifest) delete(resources []conformance.Resource) error {
	m.mu.Lock()
	for _, r := range resources {
		m.removeOverrides(r)
		delete(m.resources, r.String())
	}
	m.mu.Unlock()
	return m.apply(nil)
}

// removeOverrides requires m.mu.
func (m *manifest) removeOverrides(r conformance.Resource) {
	for _, overrides := range m.overridesByPath {
		delete(overrides, r.String())
	}
}

func (m *manifest) getGeneration(r conformance.Resource) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.resources[r.String()].Metadata.Generation
}

func (m *manifest) listNamespace(namespace string) []conformance.Resource {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(m.resources.listSorted(), func(r conformance.Resource) bool { return r.Metadata.Namespace != namespace })
}

// writeFile requires m.mu. It renames a temporary file, so that no replica reads a partial one.
func (m *manifest) writeFile(path string) error {
	resources := maps.Clone(m.resources)
	maps.Copy(resources, m.overridesByPath[path])
	if err := WriteManifest(path+".new", resources.listSorted()); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (s resourceSet) listSorted() []conformance.Resource {
	resources := make([]conformance.Resource, 0, len(s))
	for _, key := range slices.Sorted(maps.Keys(s)) {
		resources = append(resources, s[key])
	}
	return resources
}

// WriteManifest writes resources to a file, as a List.
func WriteManifest(path string, resources []conformance.Resource) error {
	list, err := json.Marshal(conformance.Fields{"apiVersion": "v1", "kind": "List", "items": resources})
	if err != nil {
		return err
	}
	return os.WriteFile(path, list, 0o600)
}
