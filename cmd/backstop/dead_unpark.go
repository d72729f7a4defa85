package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/model"
)

// unparkOptions are those of dead redrive and dead purge.
type unparkOptions struct {
	remoteFlags
	selection admin.Selection
	yes       bool
}

func (o *unparkOptions) configureCommand(cmd *cobra.Command, run func(*cobra.Command, remoteResource) error) *cobra.Command {
	o.configureSubscriptionCommand(cmd, -1, func(cmd *cobra.Command, r remoteResource, ids []string) error {
		selection := &o.selection
		selection.IDs, selection.All = ids, selection.All || selection.Filter != admin.Filter{}
		if selection.All == (len(ids) > 0) {
			return errors.New("give either IDs from 'backstop dead list', or --all or filters")
		}
		return run(cmd, r)
	})
	cmd.Flags().BoolVar(&o.selection.All, "all", false, "every event that is parked now")
	addFilterFlags(cmd, &o.selection.Filter)
	return cmd
}

func newRedriveCommand() *cobra.Command {
	var o unparkOptions
	return o.configureCommand(&cobra.Command{
		Use:   "redrive NAME (ID... | --all | filters)",
		Short: "Send parked events to their subscriber again",
		Long: `Send parked events to their subscriber again, with a new attempt count and ttl.
Events that are parked while this runs stay parked. It is safe to interrupt and repeat.`,
		Example: "  backstop dead redrive billing --all\n  backstop dead redrive billing --since 'yesterday 22:00' --status 503",
	}, o.runRedrive)
}

func (o *unparkOptions) runRedrive(cmd *cobra.Command, r remoteResource) error {
	sub, err := r.client.GetSubscription(cmd.Context(), r.Ref)
	if err != nil {
		return err
	}
	total := len(o.selection.IDs)
	if sub.Stored != nil && o.selection.All && o.selection.Filter == (admin.Filter{}) {
		total = int(sub.Stored.Parked)
	}
	err = o.runWithProgress(cmd, r, r.client.Redrive, "Redrove", total)
	if err == nil && sub.Paused {
		cmd.PrintErrln("It is paused, so they wait for 'backstop resume'.")
	}
	return err
}

func newDeadPurgeCommand() *cobra.Command {
	var o unparkOptions
	cmd := o.configureCommand(&cobra.Command{
		Use:     "purge NAME (ID... | --all | filters)",
		Short:   "Delete parked events",
		Long:    "Delete parked events permanently. It counts them and prompts for confirmation.",
		Example: "  backstop dead purge billing 17 18\n  backstop dead purge billing --until 30d --yes",
	}, o.runPurge)
	addYesFlag(cmd, &o.yes)
	return cmd
}

func (o *unparkOptions) runPurge(cmd *cobra.Command, r remoteResource) error {
	total := len(o.selection.IDs)
	if o.selection.All && !o.yes {
		var newest time.Time
		for p, err := range r.client.ListParked(cmd.Context(), r.Ref, o.selection.Filter, "") {
			if err != nil {
				return err
			}
			total++
			if p.At.After(newest) {
				newest = p.At
			}
		}
		if total == 0 {
			return o.output.printValue(cmd, admin.Step{}, func(table *tableWriter) { table.writeRow(formatNoParkedEvents(o.selection.Filter)) })
		}
		// Exclude events that are parked while the confirmation prompt is waiting.
		o.selection.Filter.Until = newest
	}
	if !o.yes {
		if err := askConfirmation(cmd, fmt.Sprintf("Delete %s of %s?", formatCount(total, "parked event"), r.Ref)); err != nil {
			return err
		}
	}
	return o.runWithProgress(cmd, r, r.client.Purge, "Purged", total)
}

type unparkFunc func(context.Context, model.Ref, admin.Selection, func(int)) (int, error)

// runWithProgress calls unpark and shows its progress towards total, which is zero if unknown.
func (o *unparkOptions) runWithProgress(cmd *cobra.Command, r remoteResource, unpark unparkFunc, pastTenseVerb string, total int) error {
	progress := newProgressReporter(cmd)
	count, err := unpark(cmd.Context(), r.Ref, o.selection, func(n int) {
		if total >= n && total > 0 {
			progress.update("%s %d of %d...", pastTenseVerb, n, total)
		} else {
			progress.update("%s %d...", pastTenseVerb, n)
		}
	})
	progress.clearLine()
	if err != nil && count == 0 {
		return err
	}
	return errors.Join(err, o.output.printValue(cmd, admin.Step{Count: count}, func(table *tableWriter) {
		table.writeLine("%s %s of %s.", pastTenseVerb, formatCount(count, "parked event"), r.Ref)
	}))
}
