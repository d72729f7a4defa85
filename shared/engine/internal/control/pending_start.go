package control

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// pendingStartKey is in a log's StateStore.
const pendingStartKey = "start"

// PendingStarts says where the subscriptions start that may have no cursor yet. It
// is stored while events are accepted for them, so that neither a crash nor another
// replica moves their start past those events.
type PendingStarts struct {
	Version int `json:"version"`
	// Edits is oldest first.
	Edits []pendingEdit `json:"edits,omitempty"`
}

// pendingEdit is the start of the subscriptions that one edit added.
type pendingEdit struct {
	Start backend.Offsets `json:"start"`
	// Subscriptions holds sorted hashes of their names, which keeps the value small.
	Subscriptions []string `json:"subscriptions"`
}

func hashRef(ref model.Ref) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(ref.String()))) }

// GetStart returns the subscription's start, or nil.
func (p PendingStarts) GetStart(ref model.Ref) backend.Offsets {
	for _, edit := range p.Edits {
		if _, found := slices.BinarySearch(edit.Subscriptions, hashRef(ref)); found {
			return edit.Start
		}
	}
	return nil
}

func updatePendingStarts(ctx context.Context, log backend.Log, change func(*PendingStarts)) (p PendingStarts, err error) {
	err = backend.UpdateState(ctx, log.StateStore(), pendingStartKey, func(stored []byte) ([]byte, error) {
		p = PendingStarts{Version: formatVersion}
		if err := decodeVersioned(stored, "start of new subscriptions", &p); err != nil {
			return nil, err
		}
		change(&p)
		p.Edits = slices.DeleteFunc(p.Edits, func(edit pendingEdit) bool { return len(edit.Subscriptions) == 0 })
		if stored == nil && len(p.Edits) == 0 {
			return nil, nil
		}
		return json.Marshal(p)
	})
	return p, err
}

// GetPendingStarts returns the stored value.
func GetPendingStarts(ctx context.Context, log backend.Log) (PendingStarts, error) {
	return updatePendingStarts(ctx, log, func(*PendingStarts) {})
}

// AddPendingStart stores start for those of the subscriptions that have none.
func AddPendingStart(ctx context.Context, log backend.Log, start backend.Offsets, subscriptions []model.Ref) error {
	_, err := updatePendingStarts(ctx, log, func(p *PendingStarts) {
		edit := pendingEdit{Start: start}
		for _, ref := range subscriptions {
			if p.GetStart(ref) == nil {
				edit.Subscriptions = append(edit.Subscriptions, hashRef(ref))
			}
		}
		slices.Sort(edit.Subscriptions)
		p.Edits = append(p.Edits, edit)
	})
	return err
}

// DeletePendingStarts deletes the starts of the subscriptions.
func DeletePendingStarts(ctx context.Context, log backend.Log, subscriptions []model.Ref) error {
	isDeleted := make(map[string]bool, len(subscriptions))
	for _, ref := range subscriptions {
		isDeleted[hashRef(ref)] = true
	}
	_, err := updatePendingStarts(ctx, log, func(p *PendingStarts) {
		for i, edit := range p.Edits {
			p.Edits[i].Subscriptions = slices.DeleteFunc(edit.Subscriptions, func(hash string) bool { return isDeleted[hash] })
		}
	})
	return err
}
