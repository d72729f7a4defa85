package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
	"backstop.dev/shared/wake"
)

// LogName is the registry name of the log's own Entry.
const LogName = "log"

// GetCursorName returns the registry name of a subscription's cursor.
func GetCursorName(ref model.Ref) string {
	return "cursor/" + ref.Kind + "/" + ref.Namespace + "/" + ref.Name
}

// NewID returns a random identifier.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Entry describes the log or a cursor. One that the Registry returned is immutable.
type Entry struct {
	Ref     model.Ref `json:"ref"`
	Version int64     `json:"-"`
	// Control and Values hold the StateStore: backend.ControlKey, and the other keys.
	Control []byte            `json:"control,omitempty"`
	Values  map[string][]byte `json:"values,omitempty"`

	// These fields describe the log. At EmptyAt, in Unix milliseconds, it was still empty.
	Topic    string `json:"topic,omitempty"`
	External bool   `json:"external,omitempty"`
	EmptyAt  int64  `json:"emptyAt,omitempty"`
	// DeduplicatedFrom is where the log ended when de-duplication was enabled.
	DeduplicatedFrom backend.Offsets `json:"deduplicatedFrom,omitempty"`

	// These fields describe a cursor. ID changes when a cursor is removed and created again.
	ID    string       `json:"id,omitempty"`
	Group string       `json:"group,omitempty"`
	Seek  backend.Seek `json:"seek,omitzero"`
	// Start is where the epoch of Seek starts in the log. ReadyStart is where the ready
	// partition ended at the cursor's creation. Both apply until there is a checkpoint.
	Start      backend.Offsets `json:"start,omitempty"`
	ReadyStart int64           `json:"laneStart,omitempty"`
}

// register is one Entry with compare-and-swap. A writer proposes the next version
// under the key "name version nonce", and the first proposal in the partition wins.
// Keys are unique, so compaction cannot replace the winner with a later proposal.
type register struct {
	version int64
	key     string
	entry   *Entry
	// obsoleteKeys holds the replaced and losing keys, which the next writer deletes.
	obsoleteKeys map[string]bool
}

// Registry holds the entries of the log and its cursors.
type Registry struct {
	mu        sync.Mutex
	registers map[string]*register
	cursors   map[string]*Entry // by ID
	// proposals says for each key that this process is writing whether it has won.
	proposals      map[string]bool
	watchers       map[string]chan struct{}
	changedCursors []string
}

func newRegistry() *Registry {
	return &Registry{registers: map[string]*register{}, cursors: map[string]*Entry{}, proposals: map[string]bool{}, watchers: map[string]chan struct{}{}}
}

func (g *Registry) applyEntry(r *client.Record) {
	key := string(r.Key)
	fields := strings.Split(key, " ")
	if len(fields) != 3 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	name := fields[0]
	version, err := strconv.ParseInt(fields[1], 10, 64)
	current := g.registers[name]
	if current == nil {
		current = &register{obsoleteKeys: map[string]bool{}}
		g.registers[name] = current
	}
	switch {
	case err != nil:
	case r.Value == nil && key == current.key:
		current.version, current.key = 0, ""
		g.setEntry(name, nil)
	case r.Value == nil:
		delete(current.obsoleteKeys, key)
	case version > current.version:
		if current.key != "" {
			current.obsoleteKeys[current.key] = true
		}
		if _, isOwn := g.proposals[key]; isOwn {
			g.proposals[key] = true
		}
		current.version, current.key = version, key
		entry := &Entry{Version: version}
		if json.Unmarshal(r.Value, entry) != nil {
			entry = nil
		}
		g.setEntry(name, entry)
	case key != current.key:
		current.obsoleteKeys[key] = true
	}
	if current.key == "" && len(current.obsoleteKeys) == 0 {
		delete(g.registers, name)
	}
}

func (g *Registry) setEntry(name string, entry *Entry) {
	if old := g.registers[name].entry; old != nil && old.ID != "" {
		delete(g.cursors, old.ID)
		g.changedCursors = append(g.changedCursors, old.ID)
	}
	if entry != nil && entry.ID != "" {
		g.cursors[entry.ID] = entry
		g.changedCursors = append(g.changedCursors, entry.ID)
	}
	g.registers[name].entry = entry
	wake.Signal(g.watchers[name])
}

func (g *Registry) takeChangedCursors() (ids []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	ids, g.changedCursors = slices.Compact(g.changedCursors), nil
	return ids
}

// getRegister returns the entry with the name, its version, and all the register's keys, the winner last.
func (g *Registry) getRegister(name string) (entry *Entry, version int64, keys []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.registers[name]
	if r == nil {
		return nil, 0, []string{""}
	}
	return r.entry, r.version, append(slices.Collect(maps.Keys(r.obsoleteKeys)), r.key)
}

// GetEntry returns the entry with the name, or nil.
func (g *Registry) GetEntry(name string) *Entry {
	entry, _, _ := g.getRegister(name)
	return entry
}

// GetCursor returns the entry of the cursor with the ID, or nil.
func (g *Registry) GetCursor(id string) *Entry {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.cursors[id]
}

// ListCursors returns the entries of all cursors, in no particular order.
func (g *Registry) ListCursors() []*Entry {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.cursors))
}

// Watch returns a channel that receives after the entry with the name has changed.
// It replaces the name's previous channel.
func (g *Registry) Watch(name string) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watchers[name] = make(chan struct{}, 1)
	return g.watchers[name]
}

// trackProposal returns a function that reports, once, whether the key has won.
func (g *Registry) trackProposal(key string) (hasWon func() bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.proposals[key] = false
	return func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		defer delete(g.proposals, key)
		return g.proposals[key]
	}
}

// Update replaces an entry atomically. change gets a shallow copy of the latest entry,
// or a zero one, and reports whether it modified it. It runs again after a conflict.
func (s *Store) Update(ctx context.Context, name string, change func(*Entry) (bool, error)) error {
	if err := s.Sync(ctx, RegistryPartition); err != nil {
		return err
	}
	for {
		var entry Entry
		old, version, keys := s.getRegister(name)
		if old != nil {
			entry = *old
		}
		if isModified, err := change(&entry); !isModified || err != nil {
			return err
		}
		value, _ := json.Marshal(entry) // no field can fail
		key := fmt.Sprintf("%s %d %s", name, version+1, NewID())
		hasWon := s.trackProposal(key)
		err := s.WriteAndRead(ctx, RegistryPartition, append(newTombstones(keys[:len(keys)-1]), newRecord(key, value)))
		if hasWon() {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// DeleteEntry deletes an entry that exists.
func (s *Store) DeleteEntry(ctx context.Context, name string) error {
	_, _, keys := s.getRegister(name)
	return s.WriteAndRead(ctx, RegistryPartition, newTombstones(keys))
}
