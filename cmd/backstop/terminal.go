package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/time/rate"

	"backstop.dev/shared/printable"
)

// outputFormat is the value of -o.
type outputFormat string

func (o *outputFormat) Type() string   { return "FORMAT" }
func (o *outputFormat) String() string { return string(*o) }
func (o *outputFormat) isJSON() bool   { return *o == "json" }

func (o *outputFormat) register(cmd *cobra.Command, usage string) {
	*o = "text"
	cmd.Flags().VarP(o, "output", "o", usage)
	setFlagCompletions(cmd, "output", "text", "json")
}

func (o *outputFormat) Set(text string) error {
	if text != "text" && text != "json" {
		return errors.New("expected text or json")
	}
	*o = outputFormat(text)
	return nil
}

// printValue prints value as JSON with -o json, and otherwise calls printText.
func (o *outputFormat) printValue(cmd *cobra.Command, value any, printText func(*tableWriter)) error {
	if !o.isJSON() {
		table := newTableWriter(cmd.OutOrStdout())
		printText(table)
		return table.Flush()
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), printable.EscapeJSON(encoded))
	}
	return err
}

// tableWriter prints aligned columns and lines of text. It escapes control characters,
// because much of the text comes from producers and subscribers.
type tableWriter struct {
	columns *tabwriter.Writer
	out     *bufio.Writer
}

func newTableWriter(w io.Writer) *tableWriter {
	out := bufio.NewWriter(w)
	return &tableWriter{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

func (table *tableWriter) writeRow(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable.EscapeLine(fmt.Sprint(cell))
	}
	fmt.Fprintln(table.columns, strings.Join(texts, "\t"))
}

func (table *tableWriter) writeLine(format string, args ...any) {
	table.writeRow(fmt.Sprintf(format, args...))
}

// writeField prints nothing for an empty value.
func (table *tableWriter) writeField(name, value string) {
	if value != "" {
		table.writeRow(name+":", value)
	}
}

func (table *tableWriter) writeHeading(text string) {
	table.writeRow()
	table.writeRow(text + ":")
}

func (table *tableWriter) Flush() error { return errors.Join(table.columns.Flush(), table.out.Flush()) }

// progressReporter prints progress to standard error. On a terminal it overwrites one
// line; otherwise it prints at most one line per second.
type progressReporter struct {
	out       io.Writer
	overwrite bool
	lastText  string
	throttle  rate.Sometimes
}

func newProgressReporter(cmd *cobra.Command) *progressReporter {
	return &progressReporter{out: cmd.ErrOrStderr(), overwrite: isTerminal(cmd.ErrOrStderr()), throttle: rate.Sometimes{Interval: time.Second}}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (p *progressReporter) update(format string, args ...any) {
	switch text := printable.EscapeLine(fmt.Sprintf(format, args...)); {
	case text == p.lastText:
	case p.overwrite:
		fmt.Fprint(p.out, "\r\x1b[K"+text)
		p.lastText = text
	default:
		p.throttle.Do(func() {
			fmt.Fprintln(p.out, text)
			p.lastText = text
		})
	}
}

func (p *progressReporter) clearLine() {
	if p.overwrite {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}

// askConfirmation prints question, and returns nil if the user enters y or yes.
func askConfirmation(cmd *cobra.Command, question string) error {
	cmd.PrintErr(printable.EscapeLine(question) + " This cannot be undone. [y/N] ")
	replies := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // a read error counts as no
		replies <- line
	}()
	select {
	case <-cmd.Context().Done():
		cmd.PrintErrln()
		return context.Cause(cmd.Context())
	case reply := <-replies:
		if word := strings.ToLower(strings.TrimSpace(reply)); word == "y" || word == "yes" {
			return nil
		} else if reply == "" {
			cmd.PrintErrln()
		}
		return errors.New("nothing was deleted: answer y, or give --yes")
	}
}

func formatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func addYesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask")
}
