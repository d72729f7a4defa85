package progress

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/kafka/internal/state"
	"backstop.dev/shared/backend"
	"backstop.dev/shared/event"
	"backstop.dev/shared/filter"
)

// item is a fetched record, with its event in the log or its envelope in the retry topic.
type item struct {
	*client.Record
	event    *event.Event
	progress backend.Progress
	envelope record.Envelope
	err      error // backend.ErrNewerFormat
}

func (p *Partition) decodeItems(result *client.FetchResult, decoder *record.Decoder) []item {
	items := make([]item, len(result.Records))
	for i := range items {
		it := &items[i]
		it.Record = &result.Records[i]
		if p.IsLog() {
			it.event, it.progress, it.err = decoder.DecodeLogRecord(it.Record, p.Index)
		} else {
			it.envelope, it.err = record.ParseEnvelope(it.Record)
		}
	}
	return items
}

func (p *Partition) wrapError(err error) error {
	return fmt.Errorf("topic %s, partition %d: %w", p.Topic, p.Index, err)
}

// deliverItems passes records to the queues that have the mode. served lists them for a catch-up fetch.
func (p *Partition) deliverItems(items []item, mode fetchMode, served []*queueProgress, decoder *record.Decoder) {
	if p.IsTier() || len(items) == 0 {
		return
	}
	// The index is read under p.mu, so it has the filter of every queue with a reader.
	index := p.table.Filters.getIndex()
	withSaved := slices.DeleteFunc(slices.Clone(served), func(q *queueProgress) bool { return len(q.saved) == 0 })
	var matches []int
	for i := range items {
		it := &items[i]
		switch {
		case it.err != nil || it.progress.IsMalformed(): // no filter or envelope selects the queues
			for _, q := range p.queues {
				if q.mode == mode && it.err != nil {
					q.refuse(it.Offset, p.wrapError(it.err))
				} else if q.mode == mode {
					q.offerEvent(it, nil)
				}
			}
		case !p.IsLog():
			if q := p.queues[it.envelope.QueueID]; q != nil && q.mode == mode {
				q.offerRetry(it, decoder)
			}
		case !p.detector.IsDuplicate(it.Record, it.event, mode == live):
			matches = index.Match(matches[:0], it.event)
			for _, match := range matches {
				if q := p.queues[index.cursorIDs[match]]; q != nil && q.mode == mode {
					q.offerEvent(it, index.filters[match])
				}
			}
			for _, q := range withSaved {
				if _, found := q.saved[it.Offset]; found && q.mode == mode {
					q.offerEvent(it, nil)
				}
			}
		}
	}
}

func (q *queueProgress) offerEvent(it *item, matchedBy *filter.Filter) {
	if !q.accept(it.Offset) {
		return
	}
	h := q.newHandle(it.Offset, backend.Delivery{
		Event: it.event, Partition: q.partition.Index, Offset: it.Offset, Epoch: q.epoch,
		InOrder: q.reader.options.Ordered, MatchedBy: matchedBy, Progress: it.progress,
	})
	if saved, found := q.saved[it.Offset]; found {
		h.Progress, h.Due = saved.Progress, time.UnixMilli(saved.Due)
	}
	q.reader.buffer.Push(&h.Delivery)
}

func (q *queueProgress) offerRetry(it *item, decoder *record.Decoder) {
	if !q.accept(it.Offset) {
		return
	}
	d, err := decoder.DecodeCopy(it.Record, it.envelope)
	if err != nil {
		q.refuse(it.Offset, q.partition.wrapError(err))
		return
	}
	h := q.newHandle(it.Offset, d)
	h.envelope = new(it.envelope)
	h.envelope.Progress = bytes.Clone(it.envelope.Progress) // or it would retain the whole response
	q.reader.buffer.Push(&h.Delivery)
}

// TierRecord is a record that the mover has taken from a tier.
type TierRecord struct {
	Handle  *Handle
	Record  *client.Record
	QueueID string
}

// GetTierRequest returns the mover's next fetch from a tier, or false if the tier is
// empty. A tier has one mover: isRunning is true for the caller that last got a fetch.
func (p *Partition) GetTierRequest(isRunning bool) (request client.FetchRequest, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.IsTier() || p.stage != active || p.hasMover && !isRunning {
		return request, false
	}
	request = client.FetchRequest{Partition: p.Partition, From: p.queues[state.MoverID].getPosition()}
	p.hasMover = request.From < p.head
	return request, p.hasMover
}

// TakeTierRecords returns the pending records of a GetTierRequest fetch, up to the first
// one with a newer format. It skips those without an envelope.
func (p *Partition) TakeTierRecords(result *client.FetchResult) (records []TierRecord, err error) {
	items := p.decodeItems(result, nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queues[state.MoverID]
	if p.stage != active || q.getPosition() < result.From {
		return nil, nil
	}
	if result.IsOutOfRange {
		p.handleOutOfRange(result.From, result.Next)
		return nil, nil
	}
	q.markDirty()
	for i := range items {
		it := &items[i]
		if it.err != nil {
			q.unread.RemoveBefore(it.Offset)
			return records, p.wrapError(it.err)
		}
		if it.envelope.QueueID != "" && q.unread.Contains(it.Offset) {
			h := q.newHandle(it.Offset, backend.Delivery{Due: time.UnixMilli(it.envelope.Due)})
			h.envelope = &it.envelope
			records = append(records, TierRecord{h, it.Record, it.envelope.QueueID})
		}
	}
	q.unread.RemoveBefore(result.Next)
	return records, nil
}
