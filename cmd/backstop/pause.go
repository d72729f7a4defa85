package main

import (
	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/engine"
)

func init() {
	registerCommand(newPauseCommand)
	registerCommand(newResumeCommand)
}

func newPauseCommand() *cobra.Command {
	var f remoteFlags
	return f.configureSubscriptionCommand(&cobra.Command{
		Use:   "pause NAME",
		Short: "Stop delivering to a subscriber, and let its events accumulate",
		Long: `Stop delivering to one Subscription or Trigger, retries included. Its events
accumulate until 'backstop resume', or until its manifest changes delivery.enabled.`,
	}, 0, func(cmd *cobra.Command, r remoteResource, _ []string) error {
		sub, err := r.client.Pause(cmd.Context(), r.Ref)
		if err != nil {
			return err
		}
		return f.output.printValue(cmd, sub, func(table *tableWriter) {
			table.writeLine("%s is paused%s.", r.Ref, formatPendingSuffix(sub))
			if sub.InFlight > 0 {
				table.writeLine("Requests already in flight (%d) will finish.", sub.InFlight)
			}
		})
	})
}

func newResumeCommand() *cobra.Command {
	var f remoteFlags
	return f.configureSubscriptionCommand(&cobra.Command{
		Use:   "resume NAME",
		Short: "End a pause, or continue past an end position",
		Long: `Deliver to a paused Subscription or Trigger again, starting with what has
accumulated. If it is not paused, remove its end position.`,
	}, 0, func(cmd *cobra.Command, r remoteResource, _ []string) error {
		before, err := r.client.GetSubscription(cmd.Context(), r.Ref)
		if err != nil {
			return err
		}
		sub, err := r.client.Resume(cmd.Context(), r.Ref)
		if err != nil {
			return err
		}
		return f.output.printValue(cmd, sub, func(table *tableWriter) {
			switch {
			case before.Paused || before.State == engine.Blocked:
				table.writeLine("%s is resumed%s.", r.Ref, formatPendingSuffix(before))
			case before.End != "":
				table.writeLine("%s no longer stops at %s%s.", r.Ref, before.End, formatPendingSuffix(before))
			default:
				table.writeLine("%s was not paused.", r.Ref)
			}
			if sub.State == engine.Blocked {
				table.writeLine("It still delivers nothing: %s. Resume it again to disregard that.", sub.Message)
			} else if sub.End != "" {
				table.writeLine("It still stops at %s. Resume it again to continue past that.", sub.End)
			}
		})
	})
}

func formatPendingSuffix(sub admin.Subscription) string {
	if c := sub.Stored; c != nil && c.Backlog+c.Waiting > 0 {
		return ", with " + formatCount(int(c.Backlog+c.Waiting), "event") + " to deliver"
	}
	return ""
}
