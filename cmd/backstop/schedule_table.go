package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"sort"
	"strconv"
	"strings"

	"backstop.dev/shared/backoff"
)

// maxTableRows is how many retries are listed before the rest are abridged.
const maxTableRows = 30

func (g *scheduleGroup) printTable(ctx context.Context, out io.Writer, all bool) error {
	s := g.delivery.Backoff
	for _, name := range g.names {
		fmt.Fprintln(out, name)
	}
	if s.Retries == 0 {
		fmt.Fprintln(out, "No retries: an event fails permanently after its first failed attempt.")
		return nil
	}
	uncapped, header, limit := s, []string{"RETRY", "WAIT", "TOTAL"}, "no cap"
	uncapped.Max = 0
	if s.Max > 0 {
		header, limit = append(header, "UNCAPPED WAIT", "UNCAPPED TOTAL"), "capped at "+formatDuration(s.Max)
	}
	fmt.Fprintf(out, "retry %d, %s from %s, %s\n\n", s.Retries, s.Policy, formatDuration(s.Delay), limit)
	printRow := func(cells []string) error {
		line := fmt.Sprintf("%*s", max(len(header[0]), len(strconv.Itoa(s.Retries))), cells[0])
		for _, cell := range cells[1:min(len(cells), len(header))] {
			line += fmt.Sprintf("  %16s", cell)
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
		return ctx.Err()
	}
	err := printRow(header)
	for k := range selectRetries(s, all) {
		cells := []string{"..."}
		if k > 0 {
			cells = []string{
				strconv.Itoa(k), formatDuration(s.Wait(k)), formatDuration(s.Total(k)),
				formatDuration(uncapped.Wait(k)), formatDuration(uncapped.Total(k)),
			}
		}
		if err = printRow(cells); err != nil {
			break
		}
	}
	fmt.Fprintf(out, "\n%s\n", strings.Join(g.buildNotes(), "\n"))
	return err
}

// selectRetries yields the retries that get a row, and zero for each gap.
func selectRetries(s backoff.Schedule, all bool) iter.Seq[int] {
	return func(yield func(int) bool) {
		lastListed := s.Retries
		if !all && lastListed > maxTableRows {
			lastListed = min(s.Plateau(), maxTableRows-2) + 2
		}
		for i := range lastListed {
			if !yield(i + 1) {
				return
			}
		}
		for _, k := range []int{s.Plateau(), s.Retries} {
			if k <= lastListed {
				continue
			}
			if (k > lastListed+1 && !yield(0)) || !yield(k) {
				return
			}
			lastListed = k
		}
	}
}

func (g *scheduleGroup) buildNotes() (notes []string) {
	s := g.delivery.Backoff
	if s.Max > 0 && s.Wait(s.Retries) == s.Max {
		notes = append(notes, fmt.Sprintf("Waits reach the cap at retry %d.", s.Plateau()))
	}
	notes = append(notes, fmt.Sprintf("The waits add up to %s; the duration of the attempts is not included.", formatDuration(s.Total(s.Retries))))
	if ttl := g.delivery.TTL; ttl > 0 && s.Total(s.Retries) >= ttl {
		retriesBeforeTTL := sort.Search(s.Retries, func(i int) bool { return s.Total(i+1) >= ttl })
		notes = append(notes, fmt.Sprintf("The ttl of %s ends it sooner, before retry %d.", formatDuration(ttl), retriesBeforeTTL+1))
	}
	if s.Jitter > 0 {
		notes = append(notes, fmt.Sprintf("Jitter shortens each wait at random by up to %d%%.", s.Jitter))
	}
	if s.RetryAfterMax > 0 {
		notes = append(notes, fmt.Sprintf("A Retry-After on 429 or 503 can lengthen a wait to %s.", formatDuration(s.RetryAfterMax)))
	}
	if g.kind.DescribeWaits != nil {
		notes = append(notes, "Backend "+g.kind.Backend+": "+g.kind.DescribeWaits(g.delivery))
	}
	return notes
}
