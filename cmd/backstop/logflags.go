package main

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// logFlags are the logging flags of the long-running commands.
type logFlags struct{ format, level string }

func (f *logFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.format, "log-format", "text", "the `FORMAT` of the log: text or json")
	flags.StringVar(&f.level, "log-level", "info", "the minimum `LEVEL` to log: debug, info, warn or error")
}

// newLogger also sets slog's default logger, which libraries use.
func (f *logFlags) newLogger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.level)) != nil {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", f.level)
	}
	var handler slog.Handler
	switch options := (&slog.HandlerOptions{Level: level}); f.format {
	case "text":
		handler = slog.NewTextHandler(out, options)
	case "json":
		handler = slog.NewJSONHandler(out, options)
	default:
		return nil, fmt.Errorf("--log-format: %q is not text or json", f.format)
	}
	log := slog.New(handler)
	slog.SetDefault(log)
	return log, nil
}
