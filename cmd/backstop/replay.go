package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/printable"
	"backstop.dev/shared/wake"
)

func init() { registerCommand(newReplayCommand) }

const (
	replayPollPeriod = 250 * time.Millisecond
	// maxStatsAge is slightly longer than a backend may cache its counts.
	maxStatsAge = 1250 * time.Millisecond
)

type replayOptions struct {
	remoteFlags
	window admin.Window
	wait   bool
}

func newReplayCommand() *cobra.Command {
	var o replayOptions
	cmd := o.configureSubscriptionCommand(&cobra.Command{
		Use:   "replay NAME --from POSITION [--to POSITION]",
		Short: "Deliver stored events to one subscriber again",
		Long: `Move one Subscription or Trigger to a position, and deliver from there. With --to
it stops after that position, until 'backstop resume'. Moving forward skips events.

A POSITION is earliest, latest, a stream sequence, partition:offset,... or a time.
` + timeHelp,
		Example: "  backstop replay billing --from 2h\n  backstop replay billing --from 'yesterday 22:00' --to 06:30",
		PreRunE: func(*cobra.Command, []string) error { return o.parseWindow() },
	}, 0, o.run)
	flags := cmd.Flags()
	flags.StringVar(&o.window.From, "from", "", "the `POSITION` of the first event")
	flags.StringVar(&o.window.To, "to", "", "the `POSITION` of the last event")
	flags.BoolVar(&o.wait, "wait", true, "show progress until the replay is over; interrupting that does not stop it")
	setFlagCompletions(cmd, "from", "earliest", "latest", "today", "yesterday")
	setFlagCompletions(cmd, "to", "latest", "now", "today")
	return cmd
}

func (o *replayOptions) parseWindow() (err error) {
	if o.window.From == "" {
		return errors.New("give --from POSITION, such as earliest or 2h")
	}
	now := time.Now()
	if o.window.From, err = parsePosition(o.window.From, now); err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	if o.window.To == "" {
		return nil
	}
	if o.window.To, err = parsePosition(o.window.To, now); err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	return nil
}

func (o *replayOptions) run(cmd *cobra.Command, r remoteResource, _ []string) error {
	before, err := r.client.GetSubscription(cmd.Context(), r.Ref)
	if err != nil {
		return err
	}
	sub, err := r.client.Replay(cmd.Context(), r.Ref, o.window.From, o.window.To)
	if err != nil {
		return err
	}
	if sub.Replay == nil {
		return errors.New("the dispatcher reports no replay")
	}
	rangeText := "from " + o.window.From
	if o.window.To != "" {
		rangeText += " to " + o.window.To
	}
	cmd.PrintErrln(printable.EscapeLine(fmt.Sprintf("%s: replaying %s %s.", r.Ref, formatCount(int(sub.Replay.Events), "stored event"), rangeText)))
	if c := before.Stored; c != nil && o.window.To == "" && c.Backlog > sub.Replay.Events+int64(before.InFlight) {
		cmd.PrintErrf("The backlog was %d, so undelivered events may have been skipped. A replay from an earlier position restores them.\n", c.Backlog)
	}
	outcome := "The replay continues; 'backstop get " + formatFullName(r.Ref) + "' shows what is left."
	if o.wait {
		if sub, outcome, err = waitForReplay(cmd, r, sub, outcome); err != nil {
			return err
		}
	}
	return o.output.printValue(cmd, sub, func(table *tableWriter) {
		table.writeRow(outcome)
		if sub.End != "" {
			table.writeLine("It stops at %s until 'backstop resume %s'.", sub.End, formatFullName(r.Ref))
		}
	})
}

// waitForReplay shows progress, and returns the last status and a message that describes
// the result. The message is interruptedMessage if the command's context ends first.
func waitForReplay(cmd *cobra.Command, r remoteResource, sub admin.Subscription, interruptedMessage string) (admin.Subscription, string, error) {
	ctx, progress, replay := cmd.Context(), newProgressReporter(cmd), *sub.Replay
	defer progress.clearLine()
	var firstReadyAt time.Time
	for minRemaining := replay.Events + 1; wake.Sleep(ctx, replayPollPeriod); {
		current, err := r.client.GetSubscription(ctx, r.Ref)
		if ctx.Err() != nil {
			break
		} else if err != nil {
			return sub, "", fmt.Errorf("the replay has begun, but its progress is unknown: %w", err)
		}
		delivering := current.Counts.Delivered > sub.Counts.Delivered
		sub = current
		switch {
		case sub.Paused:
			return sub, "It is paused, and replays after 'backstop resume " + formatFullName(r.Ref) + "'.", nil
		case sub.Replay == nil || !sub.Replay.At.Equal(replay.At):
			return sub, "Another replay has replaced this one.", nil
		case !sub.Ready || sub.Stored == nil:
			progress.update("waiting: %s", sub.Message)
			continue
		case firstReadyAt.IsZero():
			firstReadyAt = time.Now()
		}
		remaining, statsAreFresh := sub.Stored.Backlog-sub.Stored.PastEnd, time.Since(firstReadyAt) > maxStatsAge
		// Under live traffic the backlog may never be empty, so also finish once it is at most
		// MaxConcurrency and has stopped shrinking.
		keepingUp := delivering && sub.End == "" && remaining >= minRemaining && remaining <= int64(sub.Delivery.MaxConcurrency)
		if statsAreFresh && (remaining <= 0 || keepingUp) {
			return sub, fmt.Sprintf("The replay has caught up, with %d waiting to be retried and %d parked.", sub.Stored.Waiting, sub.Stored.Parked), nil
		}
		if statsAreFresh {
			minRemaining = min(minRemaining, remaining)
		}
		if remaining > 0 || statsAreFresh {
			progress.update("%d of %d replayed, %d waiting to be retried", max(replay.Events-remaining, 0), replay.Events, sub.Stored.Waiting)
		}
	}
	return sub, interruptedMessage, nil
}
