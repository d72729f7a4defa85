package backend

import (
	"errors"
	"maps"
	"testing"
)

func TestBufferReturnsItsDeliveriesBeforeItsErrorAndFreesItsShare(t *testing.T) {
	var budget ReadAheadBudget
	buffers := make([]*Buffer, 48)
	for i := range buffers {
		buffers[i] = NewBuffer(&budget)
		for offset := range int64(3) {
			e, _ := WrapMalformed(maps.All(map[string]string{}), nil, ErrNotFound)
			buffers[i].Push(&Delivery{Event: e, Offset: offset})
		}
	}
	if limit := budget.GetLimit(); limit != totalReadAhead/len(buffers) {
		t.Errorf("the limit for %d buffers is %d", len(buffers), limit)
	}
	for _, b := range buffers {
		b.Fail(ErrNewerFormat)
		b.RemoveFunc(func(d *Delivery) bool { return d.Offset == 1 })
		fetched, err := b.Fetch(t.Context(), nil, 5, 1<<20)
		if err != nil || len(fetched) != 2 || fetched[1].Offset != 2 {
			t.Fatalf("Fetch returned %d deliveries and %v", len(fetched), err)
		}
		if _, err := b.Fetch(t.Context(), nil, 5, 1<<20); !errors.Is(err, ErrNewerFormat) {
			t.Fatalf("Fetch of the empty buffer returned %v", err)
		}
	}
	if count := budget.nonEmptyBuffers.Load(); count != 0 {
		t.Errorf("%d empty buffers still count against the budget", count)
	}
}
