package main

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
)

func newDeadShowCommand() *cobra.Command {
	var f remoteFlags
	var all, raw bool
	cmd := f.configureSubscriptionCommand(&cobra.Command{
		Use:     "show NAME (ID... | --all)",
		Short:   "Show parked events in full",
		Long:    "Show why parked events failed permanently, with their attributes and data. An ID is\nfrom 'backstop dead list'. With -o json there is one document for each event.",
		Example: "  backstop dead show billing 17\n  backstop dead show billing 17 --data > payload",
	}, -1, func(cmd *cobra.Command, r remoteResource, ids []string) error {
		showEvent := func(id string) error {
			e, err := r.client.GetParkedEvent(cmd.Context(), r.Ref, id)
			switch {
			case err != nil:
				return err
			case raw && !isTerminal(cmd.OutOrStdout()):
				_, err = cmd.OutOrStdout().Write(e.Data)
				return err
			case raw:
				return f.output.printValue(cmd, e.Data, func(table *tableWriter) { printData(table, e.Data) })
			}
			return f.output.printValue(cmd, e, func(table *tableWriter) { printParked(table, e) })
		}
		if all == (len(ids) > 0) {
			return errors.New("give either IDs from 'backstop dead list', or --all")
		}
		for _, id := range ids {
			if err := showEvent(id); err != nil {
				return err
			}
		}
		if !all {
			return nil
		}
		for p, err := range r.client.ListParked(cmd.Context(), r.Ref, admin.Filter{}, "") {
			if err != nil {
				return err
			}
			if err := showEvent(p.ID); err != nil && !admin.IsNotFound(err) { // it may have just been redriven
				return err
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&all, "all", false, "show every parked event")
	cmd.Flags().BoolVar(&raw, "data", false, "write only the data: byte for byte, unless to a terminal")
	return cmd
}

func printParked(table *tableWriter, e admin.ParkedEvent) {
	table.writeField("ID", e.ID)
	table.writeField("Accepted", formatLocalTime(e.Accepted))
	table.writeField("Failed", formatLocalTime(e.At))
	table.writeField("Reason", e.Reason)
	table.writeField("Attempts", strconv.Itoa(e.Attempts))
	table.writeField("Destination", e.Destination)
	table.writeField("Last response", cmp.Or(formatResponse(e.Failure), "none"))
	table.writeField("Dead letter sink", e.Sink)
	table.writeHeading("Attributes")
	for _, name := range slices.Sorted(maps.Keys(e.Attributes)) {
		table.writeRow("", name+":", e.Attributes[name])
	}
	if len(e.Data) > 0 {
		table.writeHeading("Data (" + formatCount(len(e.Data), "byte") + ")")
		printData(table, e.Data)
	}
	table.writeRow()
}

// printData indents each line, so that event data cannot imitate the command's own output.
func printData(table *tableWriter, data []byte) {
	if !utf8.Valid(data) {
		table.writeRow("  base64:" + base64.StdEncoding.EncodeToString(data))
		return
	}
	for line := range strings.Lines(string(data)) {
		table.writeRow("  " + strings.TrimSuffix(line, "\n"))
	}
}
