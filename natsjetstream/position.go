package natsjetstream

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"backstop.dev/shared/backend"
	"backstop.dev/shared/model"
)

// position is the stored list of a cursor's consumers.
//
// Moving a consumer would drop its pending messages. So a cursor that seeks, stops
// at an end or changes its order continues with a new consumer. The retired one
// only redelivers, and is deleted once nothing is pending.
type position struct {
	Subscription model.Ref `json:"subscription"`
	// Incarnation is that of the event stream.
	Incarnation string `json:"incarnation"`
	// Segments are oldest first. All but the last are retired.
	Segments []segment `json:"segments"`
	// CleanedEpoch is that of the last Seek whose superseded records were deleted.
	CleanedEpoch int64 `json:"cleaned,omitempty"`
}

// segment is the range of the log that one consumer reads.
type segment struct {
	Generation int    `json:"generation"`
	Epoch      int64  `json:"epoch,omitempty"`
	Ordered    bool   `json:"ordered,omitempty"`
	From       uint64 `json:"from"`
	// Until is set on retirement. Events from there on belong to a later segment.
	Until uint64 `json:"until,omitempty"`
	// HasRecords is false before format 3, when only ordered events had progress records.
	HasRecords bool `json:"records,omitempty"`
}

func (s segment) isRetired() bool { return s.Until != 0 }

func (s segment) endsBefore(sequence uint64) bool { return s.isRetired() && sequence >= s.Until }

// isLegacy reports whether every pending message is a retry, whose delivery count gives its attempts.
func (s segment) isLegacy() bool { return !s.HasRecords && !s.Ordered }

func (p *position) getCurrent() *segment { return &p.Segments[len(p.Segments)-1] }

// split retires the current segment, and starts another at the sequence from.
func (p *position) split(from uint64, epoch int64, ordered bool) {
	next := segment{Generation: p.getCurrent().Generation + 1, Epoch: epoch, Ordered: ordered, From: max(from, 1), HasRecords: true}
	for i, s := range p.Segments {
		if !s.isRetired() || s.Until > next.From {
			p.Segments[i].Until = next.From
		}
	}
	p.Segments = append(p.Segments, next)
}

// consumerView is an immutable snapshot of a cursor's position and consumers.
type consumerView struct {
	*position
	// consumers are in the order of their segments.
	consumers []*consumer
}

func (v *consumerView) getCurrentConsumer() *consumer { return v.consumers[len(v.consumers)-1] }

// consumerSet keeps a cursor's consumers in agreement with its position and configuration.
type consumerSet struct {
	cursor *cursor
	config atomic.Pointer[backend.CursorConfig]
	view   atomic.Pointer[consumerView]
	// reader is the open logReader, which follows each new view.
	reader atomic.Pointer[logReader]
	// outdated asks that reader to call reconcile.
	outdated chan struct{}

	// updateLock is held while the view or a consumer changes. It guards appliedBackOff.
	updateLock *semaphore.Weighted
	// appliedBackOff is the array from which the running native waits were computed.
	appliedBackOff []time.Duration
}

func newConsumerSet(c *cursor, config backend.CursorConfig) *consumerSet {
	s := &consumerSet{cursor: c, outdated: make(chan struct{}, 1), updateLock: semaphore.NewWeighted(1)}
	s.config.Store(&config)
	return s
}

// reconcile applies change, unless it is nil, to the position, and creates and
// retires consumers to match. Only a newConfig updates the current consumer.
func (s *consumerSet) reconcile(ctx context.Context, newConfig *backend.CursorConfig, change func(*position)) (*consumerView, error) {
	if err := s.updateLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.updateLock.Release(1)
	if newConfig != nil {
		s.config.Store(newConfig)
	}
	p, err := s.updatePosition(ctx, change)
	var view *consumerView
	for view == nil && err == nil {
		view, p, err = s.applyPosition(ctx, p, newConfig != nil)
	}
	if err != nil {
		return nil, s.cursor.log.explainError(err)
	}
	s.view.Store(view)
	if r := s.reader.Load(); r != nil {
		r.followView()
	}
	if current := view.getCurrentConsumer(); !slices.Equal(s.appliedBackOff, current.info.Config.BackOff) {
		if err := s.cursor.restoreNativeWaits(ctx, current); err != nil {
			return nil, s.cursor.log.explainError(err)
		}
		s.appliedBackOff = current.info.Config.BackOff
	}
	return view, nil
}

func (s *consumerSet) updatePosition(ctx context.Context, change func(*position)) (p *position, err error) {
	isChanged := false
	err = backend.UpdateState(ctx, s.cursor.store, positionKey, func(stored []byte) (encoded []byte, err error) {
		if p, err = s.decodePosition(ctx, stored); err != nil {
			return nil, err
		}
		if change != nil {
			change(p)
		}
		encoded = encodePosition(p)
		isChanged = !bytes.Equal(encoded, stored)
		return encoded, nil
	})
	if err == nil && isChanged {
		s.cursor.notifyReplicas("")
	}
	return p, err
}

// decodePosition also rebuilds the position if either stream was lost and created again.
func (s *consumerSet) decodePosition(ctx context.Context, stored []byte) (*position, error) {
	if view := s.view.Load(); stored == nil && view != nil {
		stored = encodePosition(view.position)
	}
	p := &position{}
	if err := decodeVersioned(stored, p, positionFormat); err != nil {
		return nil, fmt.Errorf("cannot read the position of %s: %w", s.cursor.ref, err)
	} else if len(p.Segments) == 0 {
		return nil, fmt.Errorf("the position of %s has no segments", s.cursor.ref)
	}
	if p.Incarnation == s.cursor.log.getStreamConfig().Metadata[metaIncarnation] {
		return p, nil
	}
	// The cached configuration may be the outdated one of the two.
	info, err := s.cursor.log.getStreamInfo(ctx)
	if err == nil && p.Incarnation != info.Config.Metadata[metaIncarnation] {
		p.split(1, p.getCurrent().Epoch, p.getCurrent().Ordered)
		p.Incarnation = info.Config.Metadata[metaIncarnation]
	}
	return p, err
}

// applyPosition makes the consumers agree with p. If the position has changed
// meanwhile, it returns the new one and no view.
func (s *consumerSet) applyPosition(ctx context.Context, p *position, update bool) (*consumerView, *position, error) {
	// The current consumer comes first, because it keeps its events from being trimmed.
	current, isCreated, err := s.ensureCurrent(ctx, *p.getCurrent(), update)
	if err != nil {
		return nil, nil, err
	}
	if current.isLegacy() {
		p, err = s.updatePosition(ctx, current.upgradePosition)
		return nil, p, err
	}
	if isCreated {
		latest, err := s.updatePosition(ctx, nil)
		if err != nil || *latest.getCurrent() != current.segment {
			if err == nil && latest.Segments[0].Generation > current.Generation { // another replica has already deleted it once
				err = deleteConsumer(ctx, s.cursor.log.stream.Load(), current.info.Name)
			}
			return nil, latest, err
		}
	}
	view := &consumerView{position: p}
	var deleted []int
	for _, retired := range p.Segments[:len(p.Segments)-1] {
		c, err := s.ensureRetired(ctx, retired)
		if err != nil {
			return nil, nil, err
		} else if c == nil {
			deleted = append(deleted, retired.Generation)
		} else {
			view.consumers = append(view.consumers, c)
		}
	}
	view.consumers = append(view.consumers, current)
	if deleted != nil {
		_, err = s.updatePosition(ctx, func(p *position) {
			p.Segments = slices.DeleteFunc(p.Segments, func(s segment) bool { return s.isRetired() && slices.Contains(deleted, s.Generation) })
		})
	}
	return view, p, err
}
