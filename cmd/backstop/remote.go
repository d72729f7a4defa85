package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"backstop.dev/shared/admin"
)

// dispatcherFinder returns a client for each dispatcher that it finds, or none if its
// flags are not set. The clients work until ctx ends.
type dispatcherFinder func(ctx context.Context) ([]*admin.Client, error)

var finderRegistry []func(*pflag.FlagSet) dispatcherFinder

// registerFinder adds a way to find dispatchers, beside --admin. Call it from init.
func registerFinder(addFlags func(*pflag.FlagSet) dispatcherFinder) {
	finderRegistry = append(finderRegistry, addFlags)
}

// remoteFlags are those of the commands that call a running dispatcher.
type remoteFlags struct {
	address string
	token   secretFlag
	output  outputFormat
	finders []dispatcherFinder
}

func (f *remoteFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "admin", defaultAdminAddress, "the dispatcher's admin `ADDRESS`, or a URL")
	f.token.register(flags, "admin-token", "the dispatcher's admin `TOKEN`")
	f.output.register(cmd, "text or json")
	for _, addFlags := range finderRegistry {
		f.finders = append(f.finders, addFlags(flags))
	}
}

func (f *remoteFlags) findDispatchers(ctx context.Context) ([]*admin.Client, error) {
	token, err := f.token.readSecret()
	if err != nil {
		return nil, err
	}
	for _, find := range f.finders {
		clients, err := find(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range clients {
			if c.Token == "" {
				c.Token = token
			}
		}
		if len(clients) > 0 {
			return clients, nil
		}
	}
	return []*admin.Client{{Address: f.address, Token: token}}, nil
}

// completeNames completes a command's first argument from the dispatcher.
func (f *remoteFlags) completeNames(includeTopics bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 || applyEnvironment(cmd.Flags()) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		all, _ := f.listResources(ctx) // a shell has no use for the error
		for _, r := range all {
			if includeTopics || !r.isTopic {
				names = append(names, r.Namespace+"/"+r.Name)
			}
		}
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}

func setFlagCompletions(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
