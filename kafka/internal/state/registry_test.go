package state

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"backstop.dev/kafka/internal/client"
)

// Writers propose from stale views, and compaction may run at any time.
func TestRegisterReadsTheSameAfterCompaction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		follower := newRegistry()
		var log []client.Record
		var pending [][]client.Record
		for step := range rapid.IntRange(1, 40).Draw(t, "steps") {
			switch action := rapid.IntRange(0, 4).Draw(t, "action"); {
			case action < 2:
				reg := follower.registers["r"]
				if reg == nil {
					reg = &register{}
				}
				key := fmt.Sprintf("r %d n%d", reg.version+1, step)
				pending = append(pending, append(newTombstones(slices.Sorted(maps.Keys(reg.obsoleteKeys))), newRecord(key, []byte(key))))
			case action < 4 && len(pending) > 0:
				i := rapid.IntRange(0, len(pending)-1).Draw(t, "writer")
				for _, r := range pending[i] {
					follower.applyEntry(&r)
				}
				log, pending = append(log, pending[i]...), slices.Delete(pending, i, i+1)
			default:
				cleaned := rapid.IntRange(0, len(log)).Draw(t, "cleaned")
				deleted := map[string]bool{}
				for _, r := range log[:cleaned] {
					deleted[string(r.Key)] = deleted[string(r.Key)] || r.Value == nil
				}
				log = append(slices.DeleteFunc(slices.Clone(log[:cleaned]), func(r client.Record) bool { return deleted[string(r.Key)] }), log[cleaned:]...)
			}
			newReader := newRegistry()
			for _, r := range log {
				newReader.applyEntry(&r)
			}
			if expected := follower.registers["r"]; expected != nil && newReader.registers["r"].key != expected.key {
				t.Fatalf("a new reader has %q, expected %q", newReader.registers["r"].key, expected.key)
			}
		}
	})
}
