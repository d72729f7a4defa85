package offsetset

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSetAgreesWithBitmap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 40
		s, bitmap := NewFrom(0), slices.Repeat([]bool{true}, size)
		for range rapid.IntRange(0, 40).Draw(t, "steps") {
			offset := rapid.Int64Range(0, size-1).Draw(t, "offset")
			switch rapid.IntRange(0, 9).Draw(t, "action") {
			case 0:
				s.RemoveBefore(offset)
				clear(bitmap[:offset])
			case 1, 2:
				end := rapid.Int64Range(offset+1, size).Draw(t, "end")
				union := Union(s, Set{{offset, end}})
				s.Add(offset, end)
				if !slices.Equal(s, union) {
					t.Fatalf("Add gave %v, and Union %v", s, union)
				}
				copy(bitmap[offset:end], slices.Repeat([]bool{true}, size))
			default:
				if isRemoved := s.Remove(offset); isRemoved != bitmap[offset] {
					t.Fatalf("Remove(%d) = %v", offset, isRemoved)
				}
				bitmap[offset] = false
			}
		}
		var count int64
		for offset, expected := range bitmap {
			if s.Contains(int64(offset)) != expected || s.CountBefore(int64(offset)) != count {
				t.Fatalf("%v is wrong at offset %d", s, offset)
			}
			if expected {
				count++
			}
		}
		if decoded, err := Decode(s.Encode()); err != nil || !slices.Equal(decoded, s) {
			t.Fatalf("%v was decoded as %v, %v", s, decoded, err)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(Set{{0, 3}, {9, Unbounded}}.Encode())
	f.Add([]byte{0, 0})
	f.Add([]byte{1, 0xff})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		s, _ := Decode(encoded)
		previous := int64(-1)
		for _, r := range s {
			if r.From <= previous || r.To <= r.From {
				t.Fatalf("got %v", s)
			}
			previous = r.To
		}
	})
}
