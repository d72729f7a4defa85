package ownership

import (
	"cmp"
	"maps"
	"slices"

	"backstop.dev/kafka/internal/topics"
)

// memberMetadata is what a replica sends to the leader of a rebalance.
type memberMetadata struct {
	LogPartitionCount int     `json:"partitions"`
	Owned             []int32 `json:"owned"`
}

// assignPartitions balances the partitions with as few moves as possible. A partition
// that must move stays unassigned until its owner has released it and rejoined, so
// the other partitions are served throughout.
func assignPartitions(metadata map[string]memberMetadata) map[string][]int32 {
	members := slices.Sorted(maps.Keys(metadata))
	owners, logPartitionCount := map[int32]string{}, 0
	for _, member := range members {
		logPartitionCount = max(logPartitionCount, metadata[member].LogPartitionCount)
		for _, id := range metadata[member].Owned {
			owners[id] = member
		}
	}
	assigned := map[string][]int32{}
	// Tiers, ready partitions and log partitions are balanced separately.
	bounds := []int32{0, topics.FirstReadyID, topics.FirstLogID, topics.FirstLogID + int32(logPartitionCount)}
	for i, end := range bounds[1:] {
		count := int(end - bounds[i])
		quota, remainder := count/len(members), count%len(members)
		load := map[string]int{}
		var unowned []int32
		for id := bounds[i]; id < end; id++ {
			owner, isOwned := owners[id]
			switch {
			case !isOwned:
				unowned = append(unowned, id)
			case load[owner] < quota || load[owner] == quota && remainder > 0:
				if load[owner] == quota {
					remainder--
				}
				load[owner]++
				assigned[owner] = append(assigned[owner], id)
			}
		}
		for _, id := range unowned {
			member := slices.MinFunc(members, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
			load[member]++
			assigned[member] = append(assigned[member], id)
		}
	}
	return assigned
}
