package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
)

func init() { registerCommand(newDeadCommand) }

func newDeadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "List, show, redrive and purge parked events",
		Long:  "An event that fails permanently, and that no dead letter sink accepts, is parked:\nkept until it is redriven or purged.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newDeadListCommand(), newDeadShowCommand(), newRedriveCommand(), newDeadPurgeCommand())
	return cmd
}

func addFilterFlags(cmd *cobra.Command, f *admin.Filter) {
	flags := cmd.Flags()
	flags.Var((*timeFlag)(&f.Since), "since", "only events that failed permanently at or after this time")
	flags.Var((*timeFlag)(&f.Until), "until", "only events that failed permanently at or before this time")
	flags.StringVar(&f.Type, "type", "", "only events of this `TYPE`; a final * matches any ending")
	flags.StringVar(&f.Status, "status", "", "only events whose last response had this `STATUS`: a code such as 503, a class such as 5xx, or none")
	flags.StringVar(&f.Reason, "reason", "", "only events parked for this `REASON`: "+strings.Join(admin.Reasons, ", "))
	setFlagCompletions(cmd, "status", "4xx", "5xx", "none")
	setFlagCompletions(cmd, "reason", admin.Reasons...)
	cmd.Long += "\n\n" + timeHelp
	// An unset shell variable must not widen a purge to everything.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"type", "status", "reason"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return nil
	}
}

func formatNoParkedEvents(f admin.Filter) string {
	if f == (admin.Filter{}) {
		return "No events are parked."
	}
	return "No parked event matches."
}
