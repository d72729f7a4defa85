package filter

import (
	"encoding/json"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"backstop.dev/shared/event"
)

func newTypedEvent(eventType string) *event.Event {
	var b event.Builder
	for name, text := range map[string]string{"specversion": "1.0", "id": "1", "source": "/s", "type": eventType} {
		b.Set(name, text)
	}
	e, _ := b.Build(nil)
	return e
}

func drawHistory(t *rapid.T) (h History) {
	for range rapid.IntRange(1, 5).Draw(t, "versions") {
		var f *Filter
		switch eventType := fmt.Sprint("t", rapid.IntRange(0, 3).Draw(t, "type")); rapid.IntRange(0, 5).Draw(t, "dialect") {
		case 0:
		case 1:
			f, _ = Compile(nil, []Expression{{CESQL: "type = '" + eventType + "'"}})
		default:
			f, _ = Compile(map[string]string{"type": eventType}, nil)
		}
		h = h.Append(rapid.SliceOfN(rapid.Int64Range(0, 9), 1, 2).Draw(t, "from"), f)
	}
	return h
}

func TestHistoryGivesTheSameFilterAfterStoringAndTrimming(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		original, floor := drawHistory(t), rapid.SliceOfN(rapid.Int64Range(0, 9), 2, 2).Draw(t, "floor")
		encoded, err := json.Marshal(original.TrimBefore(floor))
		var stored History
		if err != nil || json.Unmarshal(encoded, &stored) != nil || !stored.Equal(original.TrimBefore(floor)) {
			t.Fatalf("%s did not decode to what was encoded: %v", encoded, err)
		}
		e := newTypedEvent(fmt.Sprint("t", rapid.IntRange(0, 3).Draw(t, "event type")))
		for partition := range int32(2) {
			for offset := floor[partition]; offset < 11; offset++ {
				expected := original.GetAt(partition, offset).Match(e)
				if stored.GetAt(partition, offset).Match(e) != expected || expected && !stored.GetUnion().Match(e) {
					t.Fatalf("at %d:%d, %s or its union does not give %t", partition, offset, encoded, expected)
				}
			}
		}
	})
}

func FuzzUnmarshalFilter(f *testing.F) {
	for _, seed := range []string{`{"type":"a"}`, `[{"not":{"cesql":"type = 'a'"}}]`, `{}`, `[]`, `[{}]`, `7`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		var first, second *Filter
		if json.Unmarshal([]byte(source), &first) != nil {
			return
		}
		encoded, err := json.Marshal(first)
		if e := newTypedEvent("a"); err != nil || json.Unmarshal(encoded, &second) != nil || first.Match(e) != second.Match(e) {
			t.Errorf("%s became %s: %v", source, encoded, err)
		}
	})
}
