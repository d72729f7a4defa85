package ownership

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"backstop.dev/kafka/internal/topics"
)

func TestAssignmentsAreExclusiveAndConvergeEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions := rapid.IntRange(1, 30).Draw(t, "partitions")
		metadata := map[string]memberMetadata{"m0": {LogPartitionCount: partitions}}
		for range 6 {
			if member := fmt.Sprint("m", rapid.IntRange(1, 5).Draw(t, "member")); metadata[member].LogPartitionCount == 0 {
				metadata[member] = memberMetadata{LogPartitionCount: partitions}
			} else {
				delete(metadata, member)
			}
			// The first round revokes, the second assigns, and a third changes nothing.
			for round := range 3 {
				assigned := assignPartitions(metadata)
				for member, ids := range assigned {
					for other, c := range metadata {
						if other != member && slices.ContainsFunc(ids, func(id int32) bool { return slices.Contains(c.Owned, id) }) {
							t.Fatalf("%s got %v while %s had %v", member, ids, other, c.Owned)
						}
					}
				}
				for member, c := range metadata {
					slices.Sort(assigned[member])
					if round == 2 && !slices.Equal(assigned[member], c.Owned) {
						t.Fatalf("%s went from %v to %v", member, c.Owned, assigned[member])
					}
					metadata[member] = memberMetadata{partitions, assigned[member]}
				}
			}
			var all []int32
			for member, c := range metadata {
				all = append(all, c.Owned...)
				first, _ := slices.BinarySearch(c.Owned, topics.FirstLogID)
				if extra := len(c.Owned) - first - partitions/len(metadata); extra < 0 || extra > 1 {
					t.Fatalf("%s, one of %d, has %v", member, len(metadata), c.Owned)
				}
			}
			slices.Sort(all)
			if len(all) != int(topics.FirstLogID)+partitions || len(slices.Compact(all)) != len(all) {
				t.Fatalf("the owned partitions are %v", all)
			}
		}
	})
}
