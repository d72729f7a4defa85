package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/printable"
)

func init() { registerCommand(newGetCommand) }

func newGetCommand() *cobra.Command {
	var f remoteFlags
	cmd := &cobra.Command{
		Use:   "get [NAME]",
		Short: "Show state, backlog, waiting and parked events, failures and history",
		Long: `Show what a running dispatcher serves. With a NAME, show one Channel or Broker, or
one Subscription or Trigger with its conditions, recent failures and history.

` + nameHelp,
		Example:           "  backstop get\n  backstop get shop/billing -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeNames(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return showOverview(cmd, &f)
			}
			return showResource(cmd, &f, args[0])
		},
	}
	f.register(cmd)
	return cmd
}

// showOverview prints the dispatchers that respond, and returns the errors of the others.
func showOverview(cmd *cobra.Command, f *remoteFlags) error {
	clients, err := f.findDispatchers(cmd.Context())
	var all *admin.Overview
	for _, c := range clients {
		switch overview, requestErr := c.GetOverview(cmd.Context()); {
		case requestErr != nil:
			err = errors.Join(err, requestErr)
		case all == nil:
			all = &overview
		default:
			all.Topics = append(all.Topics, overview.Topics...)
		}
	}
	if all == nil {
		return err
	}
	return errors.Join(f.output.printValue(cmd, all, func(table *tableWriter) { printTopics(table, all.Topics...) }), err)
}

func showResource(cmd *cobra.Command, f *remoteFlags, name string) error {
	r, err := f.findResource(cmd.Context(), name, true)
	if err != nil {
		return err
	}
	if r.isTopic {
		topic, err := r.client.GetTopic(cmd.Context(), r.Ref)
		if err != nil {
			return err
		}
		return f.output.printValue(cmd, topic, func(table *tableWriter) { printTopics(table, topic) })
	}
	sub, err := r.client.GetSubscription(cmd.Context(), r.Ref)
	if err != nil {
		return err
	}
	return f.output.printValue(cmd, sub, func(table *tableWriter) { printSubscription(table, sub) })
}

func printTopics(table *tableWriter, topics ...admin.Topic) {
	if len(topics) == 0 {
		table.writeLine("No Channel or Broker is being served.")
		return
	}
	var subscriptions []admin.Summary
	table.writeRow("NAME", "KIND", "BACKEND", "ACCEPTED", "STATE")
	for _, t := range topics {
		table.writeRow(t.Namespace+"/"+t.Name, t.Kind, t.Backend, t.Counts.Accepted, cmp.Or(t.Message, "ready"))
		subscriptions = append(subscriptions, t.Subscriptions...)
	}
	if len(subscriptions) == 0 {
		return
	}
	table.writeRow()
	table.writeRow("NAME", "KIND", "OF", "STATE", "DELIVERED", "BACKLOG", "WAITING", "PARKED", "LAST ERROR")
	for _, sub := range subscriptions {
		lastError := sub.Message
		if last := sub.LastFailure; lastError == "" && last != nil {
			lastError = formatRelativeTime(last.At) + ": " + formatResponse(last.Failure)
		}
		var backlog, waiting, parked any = "?", "?", "?"
		if c := sub.Stored; c != nil {
			backlog, waiting, parked = c.Backlog, c.Waiting, c.Parked
		}
		table.writeRow(sub.Namespace+"/"+sub.Name, sub.Kind, sub.Topic.Name, sub.State, sub.Counts.Delivered, backlog, waiting, parked, printable.TruncateLine(cmp.Or(lastError, "-"), 100))
	}
}

func printSubscription(table *tableWriter, sub admin.Subscription) {
	table.writeField("Name", sub.String())
	table.writeField("Of", sub.Topic.String())
	table.writeField("Subscriber", sub.Subscriber)
	table.writeField("Filter", sub.Filter)
	table.writeField("Reply", sub.Reply)
	table.writeField("Dead letter sink", sub.Delivery.DeadLetterSink)
	table.writeField("Retries", formatSchedule(sub.Delivery))
	table.writeField("State", string(sub.State))
	table.writeField("Message", sub.Message)
	if since := sub.FailingSince; !since.IsZero() {
		table.writeField("Failing since", formatLocalTime(since)+", "+formatRelativeTime(since))
	}
	if next := sub.NextRetry; !next.IsZero() && !sub.Paused {
		table.writeField("Next retry", formatLocalTime(next)+", "+formatRelativeTime(next)+" at the latest")
	}
	if c := sub.Stored; c != nil {
		table.writeField("Events", fmt.Sprintf("%d in the backlog, %d waiting to be retried, %d parked", c.Backlog, c.Waiting, c.Parked))
		if c.Lost > 0 {
			table.writeField("Lost", formatCount(int(c.Lost), "event")+", to retention limits")
		}
	}
	c := sub.Counts
	table.writeField("This process", fmt.Sprintf("%d delivered, %s, %d sent to the dead letter sink, %d in flight", c.Delivered, formatCount(int(c.Failed), "failed attempt"), c.DeadLettered, sub.InFlight))
	if r := sub.Replay; r != nil {
		table.writeField("Last replay", fmt.Sprintf("%s from %s, begun %s", formatCount(int(r.Events), "event"), r.From, formatRelativeTime(r.At)))
	}
	table.writeField("End position", sub.End)
	if sub.StartApplied != "" {
		table.writeField("Start position", sub.StartApplied+" has been applied, and will not be again")
	}

	table.writeHeading("Conditions")
	table.writeRow("", "TYPE", "STATUS", "REASON", "MESSAGE")
	for _, c := range sub.Conditions {
		table.writeRow("", c.Type, c.Status, cmp.Or(c.Reason, "-"), cmp.Or(c.Message, "-"))
	}
	if len(sub.Failures) > 0 {
		table.writeHeading("Recent failures")
		table.writeRow("", "WHEN", "EVENT", "TO", "ATTEMPT", "THEN", "RESPONSE")
	}
	for _, f := range sub.Failures {
		table.writeRow("", formatRelativeTime(f.At), printable.TruncateLine(f.EventID, 40), f.Stage, f.Attempts, cmp.Or(f.Reason, "retry "+formatRelativeTime(f.RetryAt)), printable.TruncateLine(formatResponse(f.Failure), 100))
	}
	if len(sub.History) > 0 {
		table.writeHeading("History")
	}
	for _, h := range sub.History {
		table.writeRow("", formatLocalTime(h.Timestamp), h.Type, formatHistoryEntry(h))
	}
}

func formatSchedule(d admin.Delivery) string {
	if d.Retry == 0 {
		return "none"
	}
	text := fmt.Sprintf("%d, %s from %s", d.Retry, d.BackoffPolicy, formatDuration(d.BackoffDelay.Duration()))
	if d.BackoffMax > 0 {
		text += ", capped at " + formatDuration(d.BackoffMax.Duration())
	}
	return text + "; the waits add up to " + formatDuration(d.Total.Duration())
}

func formatHistoryEntry(h engine.HistoryEntry) string {
	switch {
	case h.Value == nil:
		return cmp.Or(h.Position, "removed")
	case *h.Value:
		return "true (resumed)"
	}
	return "false (paused)"
}

func formatResponse(f admin.Failure) string {
	body := strings.TrimSpace(f.Response)
	if f.Status == 0 {
		return body
	}
	return strings.TrimSpace(fmt.Sprintf("%d %s", f.Status, cmp.Or(body, http.StatusText(f.Status))))
}
