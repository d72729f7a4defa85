package testenv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// GenerateIDs returns count ids: prefix0, prefix1 and so on.
func GenerateIDs(prefix string, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = prefix + strconv.Itoa(i)
	}
	return ids
}

// RepeatID returns count copies of id.
func RepeatID(count int, id string) []string { return slices.Repeat([]string{id}, count) }

// CountIDs returns the number of occurrences of each id.
func CountIDs(ids []string) map[string]int {
	counts := make(map[string]int, len(ids))
	for _, id := range ids {
		counts[id]++
	}
	return counts
}

// CheckCountsEqual returns an error if any id's count differs from the expected one.
func CheckCountsEqual(actual, expected map[string]int) error {
	return checkCounts(actual, expected, func(actual, expected int) bool { return actual == expected })
}

// checkCountsAtLeast returns an error if any id's count is below the expected one.
func checkCountsAtLeast(actual, expected map[string]int) error {
	return checkCounts(actual, expected, func(actual, expected int) bool { return actual >= expected })
}

func checkCounts(actual, expected map[string]int, isCorrect func(actual, expected int) bool) error {
	const maxExamples = 8
	var mismatched []string
	for id, count := range expected {
		if !isCorrect(actual[id], count) {
			mismatched = append(mismatched, id)
		}
	}
	for id, count := range actual {
		if expected[id] == 0 && !isCorrect(count, 0) {
			mismatched = append(mismatched, id)
		}
	}
	if len(mismatched) == 0 {
		return nil
	}
	var examples []string
	for _, id := range mismatched[:min(len(mismatched), maxExamples)] {
		examples = append(examples, fmt.Sprintf("%q %d times, expected %d", id, actual[id], expected[id]))
	}
	slices.Sort(examples)
	return fmt.Errorf("wrong counts for %d events: %s", len(mismatched), strings.Join(examples, "; "))
}
