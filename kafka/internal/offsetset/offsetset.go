// Package offsetset stores sets of partition offsets as ranges.
package offsetset

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sort"
)

// Unbounded is the end of a range that includes all future offsets.
const Unbounded = math.MaxInt64

// Range is the offsets in [From, To).
type Range struct{ From, To int64 }

// Set holds ascending ranges, none empty and no two adjacent.
type Set []Range

// NewFrom returns the set of all offsets from offset on.
func NewFrom(offset int64) Set { return Set{{offset, Unbounded}} }

// Union returns a new set with the offsets of all the sets.
func Union(sets ...Set) (union Set) {
	ranges := slices.Concat(sets...)
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range ranges {
		union.Add(r.From, r.To)
	}
	return union
}

// search returns the index of the first range that ends after offset.
func (s Set) search(offset int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].To > offset })
}

// Contains reports whether offset is in the set.
func (s Set) Contains(offset int64) bool {
	i := s.search(offset)
	return i < len(s) && s[i].From <= offset
}

// Add inserts the non-empty range [from, to).
func (s *Set) Add(from, to int64) {
	first := s.search(from - 1)
	end := first
	for ; end < len(*s) && (*s)[end].From <= to; end++ {
		from, to = min(from, (*s)[end].From), max(to, (*s)[end].To)
	}
	*s = slices.Replace(*s, first, end, Range{from, to})
}

// Remove deletes one offset, and reports whether the set contained it.
func (s *Set) Remove(offset int64) bool {
	i := s.search(offset)
	switch {
	case i == len(*s) || (*s)[i].From > offset:
		return false
	case offset == (*s)[0].From: // the usual case, which needs no copy
		s.RemoveBefore(offset + 1)
	case (*s)[i].From == offset && (*s)[i].To == offset+1 && i < len(*s)/2: // moves the shorter side
		copy((*s)[1:i+1], (*s)[:i])
		*s = (*s)[1:]
	default:
		parts := []Range{{(*s)[i].From, offset}, {offset + 1, (*s)[i].To}}
		*s = slices.Replace(*s, i, i+1, slices.DeleteFunc(parts, func(r Range) bool { return r.From == r.To })...)
	}
	return true
}

// RemoveBefore deletes the offsets that are lower than offset.
func (s *Set) RemoveBefore(offset int64) {
	*s = (*s)[s.search(offset):]
	if len(*s) > 0 {
		(*s)[0].From = max((*s)[0].From, offset)
	}
}

// CountBefore returns the number of offsets that are lower than end.
func (s Set) CountBefore(end int64) (count int64) {
	for _, r := range s {
		count += max(0, min(r.To, end)-r.From)
	}
	return count
}

// Encode returns the differences between consecutive bounds as varints.
func (s Set) Encode() (encoded []byte) {
	var previous int64
	for _, r := range s {
		encoded = binary.AppendUvarint(binary.AppendUvarint(encoded, uint64(r.From-previous)), uint64(r.To-r.From))
		previous = r.To
	}
	return encoded
}

// Decode is the inverse of Encode.
func Decode(encoded []byte) (s Set, err error) {
	var bound int64
	for isEnd := false; len(encoded) > 0 || isEnd; isEnd = !isEnd {
		delta, length := binary.Uvarint(encoded)
		if length <= 0 || delta > uint64(Unbounded-bound) || delta == 0 && (isEnd || len(s) > 0) {
			return nil, errors.New("malformed offset set")
		}
		if isEnd {
			s = append(s, Range{bound, bound + int64(delta)})
		}
		encoded, bound = encoded[length:], bound+int64(delta)
	}
	return s, nil
}

// MarshalText returns the result of Encode in base64.
func (s Set) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, s.Encode()), nil
}

// UnmarshalText is the inverse of MarshalText.
func (s *Set) UnmarshalText(text []byte) error {
	encoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err == nil {
		*s, err = Decode(encoded)
	}
	return err
}
