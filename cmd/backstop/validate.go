package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"backstop.dev/shared/manifest"
	"backstop.dev/shared/printable"
)

func init() { registerCommand(newValidateCommand) }

func newValidateCommand() *cobra.Command {
	var (
		manifests manifestFlags
		strict    bool
		output    outputFormat
	)
	cmd := &cobra.Command{
		Use:   "validate -f PATH...",
		Short: "Check manifests, and report every problem with its file, line and field",
		Long: `Check manifests as serve would, without starting or contacting anything.
The exit status is 1 if there is an error. Warnings report what is valid but
probably unintended, such as waits that grow past a day with no cap.`,
		Example: "  backstop validate -f examples/broker.yaml\n  kustomize build . | backstop validate -f -",
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := manifests.loadManifests(cmd, args)
			if err != nil {
				return err
			}
			if output.isJSON() {
				var text []byte
				text, err = json.Marshal(append([]manifest.Diagnostic{}, result.Diagnostics...))
				cmd.Println(printable.EscapeJSON(text))
			} else {
				for _, diagnostic := range result.Diagnostics {
					cmd.Println(diagnostic)
				}
				cmd.Println(formatSummary(result))
			}
			if result.Model == nil || (strict && result.Count(manifest.Warning) > 0) {
				return errReported
			}
			return err
		},
	}
	manifests.register(cmd)
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 for a warning too")
	output.register(cmd, "text, or json for an array of errors and warnings")
	return cmd
}

func formatSummary(result *manifest.Result) string {
	warnings := formatCount(result.Count(manifest.Warning), "warning")
	if result.Model == nil {
		return fmt.Sprintf("Not valid: %s, %s.", formatCount(result.Count(manifest.Error), "error"), warnings)
	}
	resources := len(result.Model.Topics)
	for _, topic := range result.Model.Topics {
		resources += len(topic.Subscriptions)
	}
	return fmt.Sprintf("Valid: %s, %s.", formatCount(resources, "resource"), warnings)
}
