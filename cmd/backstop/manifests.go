package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"backstop.dev/shared/manifest"
	"backstop.dev/shared/model"
	"backstop.dev/shared/resolve"
)

// manifestFlags holds -f, -R and --resolve, and loads the model that they specify.
type manifestFlags struct {
	source   manifest.Source
	services []string
	loader   manifest.Loader
}

func (m *manifestFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&m.source.Paths, "filename", "f", nil, "manifest file or directory at `PATH`, or - for standard input; may be repeated")
	flags.BoolVarP(&m.source.Recursive, "recursive", "R", false, "also read subdirectories")
	flags.StringSliceVar(&m.services, "resolve", nil, "the address of a Service that a ref names, as `SERVICE=URL`; may be repeated")
}

// loadManifests reads the manifests once. args are further paths, as from -f *.yaml.
func (m *manifestFlags) loadManifests(cmd *cobra.Command, args []string) (*manifest.Result, error) {
	m.source.Paths = append(m.source.Paths, args...)
	if len(m.source.Paths) == 0 {
		return nil, errors.New("no manifests: give -f PATH")
	}
	services, err := resolve.ParseServices(m.services)
	if err != nil {
		return nil, fmt.Errorf("--resolve: %w", err)
	}
	m.loader, m.source.Stdin = manifest.Loader{Kinds: kinds, Services: services}, cmd.InOrStdin()
	// Reading a terminal or a pipe can block indefinitely, so do it in a goroutine and return
	// on a signal.
	var files []manifest.File
	readDone := make(chan error, 1)
	go func() {
		var err error
		files, err = m.source.Read()
		readDone <- err
	}()
	select {
	case <-cmd.Context().Done():
		return nil, context.Cause(cmd.Context())
	case err = <-readDone:
	}
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return &manifest.Result{Model: &model.Model{}, Diagnostics: []manifest.Diagnostic{{
			Severity: manifest.Warning, File: m.source.Paths[0], Message: "contains no .yaml, .yml or .json file; -R reads its subdirectories",
		}}}, nil
	}
	return m.loader.Load(cmd.Context(), files), nil
}

// loadValidManifests loads the manifests, or prints their errors and fails.
func (m *manifestFlags) loadValidManifests(cmd *cobra.Command, args []string) (*manifest.Result, error) {
	result, err := m.loadManifests(cmd, args)
	if err != nil || result.Model != nil {
		return result, err
	}
	for _, diagnostic := range result.Diagnostics {
		if diagnostic.Severity == manifest.Error {
			cmd.PrintErrln(diagnostic)
		}
	}
	return nil, fmt.Errorf("the manifests have %s", formatCount(result.Count(manifest.Error), "error"))
}

// watchManifests returns the initial model, and a channel that receives the model after
// each valid edit. An invalid edit is only logged. The channel closes when the command's
// context ends.
func (m *manifestFlags) watchManifests(cmd *cobra.Command, args []string, log *slog.Logger) (*model.Model, <-chan *model.Model, error) {
	initial, err := m.loadValidManifests(cmd, args)
	if err != nil {
		return nil, nil, err
	}
	ctx, updates := cmd.Context(), make(chan *model.Model)
	logged := logDiagnostics(ctx, log, initial, nil)
	go func() {
		defer close(updates)
		m.source.Watch(ctx, func(files []manifest.File, err error) (apply func()) {
			const rejectedMessage = "edit rejected; keeping the last valid manifests"
			if err != nil {
				return func() { log.Error(rejectedMessage, "error", err) }
			}
			loader := m.loader // a copy, since these files may never be applied
			result := loader.Load(ctx, files)
			return func() {
				logged = logDiagnostics(ctx, log, result, logged)
				if result.Model == nil {
					log.Error(rejectedMessage, "errors", result.Count(manifest.Error))
					return
				}
				m.loader = loader
				select {
				case updates <- result.Model:
				case <-ctx.Done():
				}
			}
		})
	}()
	return initial.Model, updates, nil
}

// logDiagnostics logs every error, and the warnings and skips that the previous load did not have.
func logDiagnostics(ctx context.Context, log *slog.Logger, result *manifest.Result, previous map[manifest.Diagnostic]bool) map[manifest.Diagnostic]bool {
	levels := map[manifest.Severity]slog.Level{manifest.Error: slog.LevelError, manifest.Warning: slog.LevelWarn, manifest.Skipped: slog.LevelInfo}
	logged := map[manifest.Diagnostic]bool{}
	for _, diagnostic := range result.Diagnostics {
		withoutLine := diagnostic
		withoutLine.Line = 0
		logged[withoutLine] = true
		if diagnostic.Severity == manifest.Error || !previous[withoutLine] {
			log.Log(ctx, levels[diagnostic.Severity], diagnostic.String())
		}
	}
	return logged
}
