package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/engine"
	"backstop.dev/shared/model"
)

func init() { registerCommand(newPurgeCommand) }

type purgeOptions struct {
	remoteFlags
	all, shared, yes bool
}

// orphan is stored events with no resource, and the dispatcher that has them.
type orphan struct {
	engine.Orphan
	client *admin.Client
	// shared is true if other dispatchers may use the same server.
	shared bool
}

func (o orphan) getRef() model.Ref { return *cmp.Or(o.Subscription, &o.Topic) }

func (o orphan) isShared() bool { return o.shared }

func newPurgeCommand() *cobra.Command {
	var o purgeOptions
	cmd := &cobra.Command{
		Use:   "purge [NAME... | --all]",
		Short: "Delete the stored events of resources that have left the manifests",
		Long: `A resource that is removed from the manifests keeps its stored events, and resumes
if it is added again. With no arguments this lists such resources. With NAMEs or
--all it prompts, and then deletes their events permanently, including those of a
Channel's or Broker's subscriptions. On an external server the list also contains
the resources of any other dispatcher, so there --all needs --shared as well.

` + nameHelp,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.run,
	}
	o.register(cmd)
	cmd.Flags().BoolVar(&o.all, "all", false, "every resource in the list")
	cmd.Flags().BoolVar(&o.shared, "shared", false, "let --all delete from external servers, where the list may hold other dispatchers' resources")
	addYesFlag(cmd, &o.yes)
	return cmd
}

func (o *purgeOptions) run(cmd *cobra.Command, names []string) error {
	if o.all && len(names) > 0 {
		return errors.New("give either NAMEs or --all")
	}
	orphans, listErr := o.listOrphans(cmd)
	if len(orphans) == 0 && listErr != nil {
		return listErr
	}
	selected, err := selectOrphans(orphans, names)
	if err != nil {
		return errors.Join(err, listErr)
	}
	if len(selected) == 0 || len(names) == 0 && !o.all {
		return errors.Join(o.printResult(cmd, selected, ""), listErr)
	}
	if o.all && !o.shared && slices.ContainsFunc(selected, orphan.isShared) {
		return errors.New("nothing was deleted: other dispatchers may still serve what is on an external server; give NAMEs from 'backstop purge', or add --shared")
	}
	if !o.yes {
		table := newTableWriter(cmd.ErrOrStderr())
		printOrphans(table, selected)
		if err := errors.Join(table.Flush(), askConfirmation(cmd, "Delete the stored events of "+formatCount(len(selected), "resource")+"?")); err != nil {
			return err
		}
	}
	for _, c := range selected {
		// Purging a topic also purges its subscriptions, which are then not found.
		if err := c.client.PurgeOrphan(cmd.Context(), c.Orphan); err != nil && !admin.IsNotFound(err) {
			return err
		}
	}
	return errors.Join(o.printResult(cmd, selected, "Purged:"), listErr)
}

// listOrphans returns the orphans of the dispatchers that respond, and the others' errors.
func (o *purgeOptions) listOrphans(cmd *cobra.Command) (all []orphan, _ error) {
	clients, err := o.findDispatchers(cmd.Context())
	for _, c := range clients {
		found, requestErr := c.ListOrphans(cmd.Context())
		if found.Message != "" {
			requestErr = fmt.Errorf("the list is incomplete: %s", found.Message)
		}
		err = errors.Join(err, requestErr)
		for _, item := range found.Items {
			all = append(all, orphan{item, c, !slices.Contains(found.Private, item.Backend)})
		}
	}
	return all, err
}

// selectOrphans returns the orphans that match names, with the subscriptions of each
// matching topic. If names is empty, it returns all.
func selectOrphans(all []orphan, names []string) ([]orphan, error) {
	if len(names) == 0 {
		return all, nil
	}
	selectedRefs := map[model.Ref]bool{}
	for _, name := range names {
		found := filterByName(all, orphan.getRef, name)
		if len(found) == 0 {
			return nil, fmt.Errorf("nothing is stored for a removed resource named %q: 'backstop purge' lists them, and 'backstop dead purge' deletes parked events", name)
		}
		// One resource may have left storage on several backends or topics.
		if slices.ContainsFunc(found, func(o orphan) bool { return o.getRef() != found[0].getRef() }) {
			return nil, newAmbiguousNameError(name, found, orphan.getRef)
		}
		selectedRefs[found[0].getRef()] = true
	}
	type topicKey struct {
		backend string
		topic   model.Ref
	}
	selectedTopics := map[topicKey]bool{}
	for _, o := range all {
		if o.Subscription == nil && selectedRefs[o.Topic] {
			selectedTopics[topicKey{o.Backend, o.Topic}] = true
		}
	}
	return slices.DeleteFunc(all, func(o orphan) bool { return !selectedRefs[o.getRef()] && !selectedTopics[topicKey{o.Backend, o.Topic}] }), nil
}

func (o *purgeOptions) printResult(cmd *cobra.Command, orphans []orphan, title string) error {
	listed := admin.Orphans{Items: []engine.Orphan{}}
	for _, item := range orphans {
		listed.Items = append(listed.Items, item.Orphan)
	}
	return o.output.printValue(cmd, listed, func(table *tableWriter) {
		if title != "" {
			table.writeRow(title)
		}
		printOrphans(table, orphans)
	})
}

func printOrphans(table *tableWriter, orphans []orphan) {
	if len(orphans) == 0 {
		table.writeLine("Nothing is stored for resources that have left the manifests.")
		return
	}
	table.writeRow("NAME", "BACKEND", "OF")
	for _, o := range orphans {
		parent := "-"
		if o.Subscription != nil {
			parent = formatFullName(o.Topic)
		}
		table.writeRow(formatFullName(o.getRef()), o.Backend, parent)
	}
	if slices.ContainsFunc(orphans, orphan.isShared) {
		table.writeLine("What is on an external server may be another dispatcher's.")
	}
}
