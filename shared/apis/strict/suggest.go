package strict

import "strings"

// Suggest returns "; did you mean X?" for the name that a misspelt word is
// closest to, or nothing if none is close.
func Suggest(word string, names []string) string {
	best, bestDistance := "", min(len(word)/3, 2)+1
	for _, name := range names {
		if max(len(word)-len(name), len(name)-len(word)) >= bestDistance {
			continue
		}
		if distance := computeEditDistance(strings.ToLower(word), strings.ToLower(name)); distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// computeEditDistance returns the Levenshtein distance between a and b.
func computeEditDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
