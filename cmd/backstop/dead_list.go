package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/printable"
)

type deadListOptions struct {
	remoteFlags
	filter admin.Filter
	limit  int
	all    bool
	after  string
	// next is the ID to continue after, set when the listing stops at limit.
	next string
}

func newDeadListCommand() *cobra.Command {
	var o deadListOptions
	cmd := o.configureSubscriptionCommand(&cobra.Command{
		Use:     "list NAME",
		Short:   "List parked events",
		Long:    "List the parked events of one Subscription or Trigger, a page at a time.",
		Example: "  backstop dead list billing --since 2h --status 5xx\n  backstop dead list billing --all -o json",
	}, 0, o.run)
	addFilterFlags(cmd, &o.filter)
	cmd.Flags().IntVar(&o.limit, "limit", 100, "the maximum number of events to list")
	cmd.Flags().BoolVar(&o.all, "all", false, "list every event, however many")
	cmd.Flags().StringVar(&o.after, "after", "", "list the events that follow this `ID`")
	cmd.MarkFlagsMutuallyExclusive("limit", "all")
	return cmd
}

func (o *deadListOptions) run(cmd *cobra.Command, r remoteResource, _ []string) error {
	if o.limit < 1 {
		return errors.New("--limit must be positive; --all lists everything")
	}
	printEvents := o.printTable
	if o.output.isJSON() {
		printEvents = o.printJSON
	}
	err := printEvents(cmd, o.limitEvents(r.client.ListParked(cmd.Context(), r.Ref, o.filter, o.after)))
	if err == nil && o.next != "" {
		cmd.PrintErrf("There are more: add --after %s for the next page, or --all.\n", printable.EscapeLine(o.next))
	}
	return err
}

func (o *deadListOptions) limitEvents(events iter.Seq2[admin.Parked, error]) iter.Seq2[admin.Parked, error] {
	return func(yield func(admin.Parked, error) bool) {
		listedCount, lastID := 0, ""
		for p, err := range events {
			if err == nil && listedCount == o.limit && !o.all {
				o.next = lastID
				return
			}
			listedCount++
			lastID = p.ID
			if !yield(p, err) {
				return
			}
		}
	}
}

func (o *deadListOptions) printTable(cmd *cobra.Command, events iter.Seq2[admin.Parked, error]) error {
	table, rowCount := newTableWriter(cmd.OutOrStdout()), 0
	for p, err := range events {
		if err != nil {
			return errors.Join(err, table.Flush())
		}
		if rowCount == 0 {
			table.writeRow("ID", "FAILED", "EVENT", "TYPE", "REASON", "ATTEMPTS", "LAST RESPONSE")
		}
		table.writeRow(p.ID, formatLocalTime(p.At), printable.TruncateLine(p.EventID, 40), printable.TruncateLine(p.EventType, 50), p.Reason, p.Attempts, printable.TruncateLine(formatResponse(p.Failure), 60))
		// tabwriter buffers rows until Flush, so flush each page to bound memory.
		rowCount++
		if rowCount%admin.MaxPage == 0 {
			if err := table.Flush(); err != nil {
				return err
			}
		}
	}
	if rowCount == 0 {
		cmd.PrintErrln(formatNoParkedEvents(o.filter))
	}
	return table.Flush()
}

// printJSON streams an admin.ParkedPage. After an error it leaves the JSON unterminated,
// so that a partial list cannot be parsed as a complete one.
func (o *deadListOptions) printJSON(cmd *cobra.Command, events iter.Seq2[admin.Parked, error]) error {
	out, separator := bufio.NewWriter(cmd.OutOrStdout()), ""
	fmt.Fprint(out, `{"items": [`)
	for p, err := range events {
		if err != nil {
			return err
		}
		encoded, err := json.Marshal(p)
		if err == nil {
			_, err = fmt.Fprintf(out, "%s\n  %s", separator, printable.EscapeJSON(encoded))
		}
		if err != nil {
			return err
		}
		separator = ","
	}
	fmt.Fprint(out, "\n]")
	if o.next != "" {
		fmt.Fprintf(out, `, "next": %q`, o.next)
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}
