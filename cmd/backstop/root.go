package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"backstop.dev/shared/printable"
)

// version is set when linking a release, with -X main.version=.
var version string

var commands []func() *cobra.Command

// registerCommand adds a subcommand. Call it from init. The command's context
// ends at SIGINT or SIGTERM, and each of its flags has a BACKSTOP_ variable.
func registerCommand(newCommand func() *cobra.Command) {
	commands = append(commands, newCommand)
}

// errReported makes the process exit with 1 without a message: the command has printed one.
var errReported = errors.New("already reported")

// runCommandLine runs a command line and returns the exit status.
func runCommandLine(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		for line := range strings.SplitSeq("backstop: "+strings.TrimSpace(err.Error()), "\n") {
			root.PrintErrln(printable.EscapeLine(strings.ReplaceAll(line, "\t", "  ")))
		}
	}
	return 1
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "backstop",
		Short: "Deliver CloudEvents, and keep trying on a capped schedule",
		Long: `Backstop delivers CloudEvents to HTTP subscribers and keeps trying, on a capped
schedule, until they arrive. It is configured with Knative Eventing's resources.

Every flag can also be set by a variable: --data-dir by BACKSTOP_DATA_DIR.`,
		Version:           buildVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
	})
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	return root
}

func init() {
	// A subcommand's own PersistentPreRun must not displace the root's.
	cobra.EnableTraverseRunHooks = true
}

// applyEnvironment sets each flag that was not given from its variable.
func applyEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "BACKSTOP_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		// Kubernetes sets variables like these for any Service whose name starts with backstop.
		serviceLink := strings.HasSuffix(name, "_PORT") && strings.HasPrefix(value, "tcp://")
		if value == "" || flag.Changed || serviceLink || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		// FlagSet.Set would include the value in its error, and the value may hold a password.
		if setErr := flag.Value.Set(value); setErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, setErr))
		}
		flag.Changed = true
	})
	return err
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
