package progress

import (
	"time"

	"backstop.dev/kafka/internal/client"
	"backstop.dev/kafka/internal/record"
	"backstop.dev/shared/wake"
)

// isFollowed reports whether the head is being fetched. Counting and de-duplication
// need that even without a live queue. A ready partition without queues has nothing to count.
func (p *Partition) isFollowed() bool {
	return !p.IsLog() && len(p.queues) > 0 || p.detector.IsEnabled() || len(p.queues) > len(p.lagging)
}

// GetHeadRequest returns the fetch at the head, or false if none is needed.
func (p *Partition) GetHeadRequest() (client.FetchRequest, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return client.FetchRequest{Partition: p.Partition, From: p.head}, p.stage == active && p.isFollowed()
}

// joinHead makes q live if it has reached the head. It stays lagging until it has read
// its events with saved progress, because the head serves only filter matches.
func (p *Partition) joinHead(q *queueProgress) bool {
	if !p.isFollowed() || q.getPosition() < p.head {
		return false
	}
	for offset := range q.saved {
		if q.unread.Contains(offset) {
			return false
		}
	}
	q.mode = live
	delete(p.lagging, q)
	return true
}

// PlanCatchUp returns p's next catch-up fetch, or else the delay before which there is
// none, which is 0 if none is needed. A reader has capacity for one fetch, so it skips
// the log readers in scheduled, and adds those that the fetch serves.
func (p *Partition) PlanCatchUp(scheduled map[*Reader]bool) (request *client.FetchRequest, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stage != active || len(p.lagging) == 0 && !p.needsRecount {
		return nil, 0
	}
	if delay := time.Until(p.retryAt); delay > 0 {
		return nil, delay
	}
	var selected *queueProgress
	for q := range p.lagging {
		if !q.needsFetch() || p.joinHead(q) || p.IsLog() && scheduled[q.reader] {
			continue
		}
		// Even rounds serve the least recently served queue, to prevent starvation. Odd
		// rounds serve the lowest offset, so that lagging queues converge and share a fetch.
		if selected == nil || p.round%2 == 0 && q.lastRound < selected.lastRound || p.round%2 == 1 && q.getPosition() < selected.getPosition() {
			selected = q
		}
	}
	if from, found := p.findUncounted(); found && (selected == nil || p.round%3 == 0) {
		p.round++
		return &client.FetchRequest{Partition: p.Partition, From: from}, 0
	}
	if selected == nil {
		return nil, 0
	}
	p.round++
	request = &client.FetchRequest{Partition: p.Partition, From: selected.getPosition(), MaxBytes: int32(min(max(selected.reader.getCapacity(), 0), client.FetchBytes))}
	for q := range p.lagging {
		if p.IsLog() && q.getPosition() == request.From {
			scheduled[q.reader] = true
		}
	}
	return request, 0
}

// Dispatch passes the result of GetHeadRequest, if isHead, or of PlanCatchUp to the queues.
func (p *Partition) Dispatch(result *client.FetchResult, isHead bool, decoder *record.Decoder) {
	items := p.decodeItems(result, decoder) // before the lock, which acknowledgements need
	if !p.IsLog() {
		p.table.Transfers.SampleLock.RLock()
		defer p.table.Transfers.SampleLock.RUnlock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.stage != active || isHead && p.head != result.From:
	case result.Err != nil:
		p.retryAt = time.Now().Add(client.RetryDelay)
	case result.IsOutOfRange:
		p.handleOutOfRange(result.From, result.Next)
	case isHead:
		p.countItems(result, items)
		p.deliverItems(items, live, nil, decoder)
		p.head = result.Next
	default:
		p.catchUp(result, items, decoder)
	}
}

func (p *Partition) catchUp(result *client.FetchResult, items []item, decoder *record.Decoder) {
	p.countItems(result, items)
	if p.detector.IsEnabled() && result.Next > p.head { // duplicates past the head are unknown
		result.Next, result.IsAtEnd = max(result.From, p.head), false
		for len(items) > 0 && items[len(items)-1].Offset >= result.Next {
			items = items[:len(items)-1]
		}
	}
	var served []*queueProgress
	for q := range p.lagging {
		if position := q.getPosition(); position >= result.From && position <= result.Next && q.needsFetch() {
			q.mode, q.lastRound, q.isBlocked = catchingUp, p.round, false
			served = append(served, q)
		}
	}
	p.deliverItems(items, catchingUp, served, decoder)
	hasAdvanced := result.Next > result.From
	for _, q := range served {
		if q.mode != catchingUp {
			continue
		}
		q.mode = lagging
		q.unread.RemoveBefore(result.Next)
		if !p.isFollowed() && result.IsAtEnd {
			p.head, q.mode = result.Next, live
			delete(p.lagging, q)
			wake.Signal(p.table.LogHeadsChanged)
		}
		hasAdvanced = q.mode == live || p.joinHead(q) || hasAdvanced
	}
	if !hasAdvanced {
		p.retryAt = time.Now().Add(client.RetryDelay)
	}
}

// handleOutOfRange handles a fetch at the offset from, in a partition that now starts at start.
func (p *Partition) handleOutOfRange(from, start int64) {
	for _, q := range p.queues {
		if start > from {
			q.discardBefore(start)
			q.counter.Advance(from, start)
		} else if q.getPosition() >= from {
			q.restartAt(start)
		} else if q.counter.Next >= from {
			q.handleLoss()
		}
	}
	if start < from && p.head >= from {
		p.head, p.detector.Watermark, p.detector.Offsets = start, 0, nil
	}
	p.head = max(p.head, start)
	wake.Signal(p.table.LogHeadsChanged)
	wake.Signal(p.table.ReadyHeadsChanged)
	wake.Signal(p.table.TierHeadsChanged)
}

func (p *Partition) requestRecount() {
	if !p.IsLog() {
		p.needsRecount = true
		wake.Signal(p.table.CatchUpNeeded)
	}
}

// findUncounted returns the first pending offset before the head that is not counted.
func (p *Partition) findUncounted() (first int64, found bool) {
	if !p.needsRecount {
		return 0, false
	}
	first = p.head
	for _, q := range p.queues {
		q.counter.SkipTo(q.getFirstPending())
		first = min(first, q.counter.GetFirstUncounted())
	}
	p.needsRecount = first < p.head
	return first, p.needsRecount
}

// countItems adds the records of any fetch from the retry topic to the waiting counts.
func (p *Partition) countItems(result *client.FetchResult, items []item) {
	if p.IsLog() {
		return
	}
	for _, q := range p.queues {
		q.counter.SkipTo(q.getFirstPending())
	}
	for _, it := range items {
		if q := p.getCounting(it.envelope.QueueID); q != nil && it.envelope.QueueID != "" && q.isPending(it.Offset) {
			q.counter.Add(result.From, it.Offset, it.envelope)
			q.markDirty()
		}
		if origin, found := record.ParseOrigin(it.Record); found {
			p.table.Transfers.markCounted(TransferKey{record.GetCursorID(it.envelope.QueueID), origin})
		}
	}
	for _, q := range p.queues {
		q.counter.Advance(result.From, result.Next)
	}
}
