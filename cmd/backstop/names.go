package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"backstop.dev/shared/admin"
	"backstop.dev/shared/model"
)

const (
	completionTimeout = 3 * time.Second
	nameHelp          = "NAME is [NAMESPACE/]NAME, or KIND/NAMESPACE/NAME where two kinds share a name."
)

// remoteResource is a resource, and the dispatcher that serves it.
type remoteResource struct {
	model.Ref
	isTopic bool
	client  *admin.Client
}

// listResources returns the resources of the dispatchers that respond, and the others' errors.
func (f *remoteFlags) listResources(ctx context.Context) (all []remoteResource, _ error) {
	clients, err := f.findDispatchers(ctx)
	for _, c := range clients {
		names, requestErr := c.ListNames(ctx)
		err = errors.Join(err, requestErr)
		for _, ref := range names.Topics {
			all = append(all, remoteResource{ref, true, c})
		}
		for _, ref := range names.Subscriptions {
			all = append(all, remoteResource{ref, false, c})
		}
	}
	return all, err
}

// findResource returns the only resource that matches name. Unless includeTopics is set,
// topics are ignored, so a topic of the same name causes no ambiguity.
func (f *remoteFlags) findResource(ctx context.Context, name string, includeTopics bool) (remoteResource, error) {
	all, err := f.listResources(ctx)
	getRef := func(s remoteResource) model.Ref { return s.Ref }
	candidates, description := all, "resource"
	if !includeTopics {
		candidates, description = slices.DeleteFunc(slices.Clone(all), func(s remoteResource) bool { return s.isTopic }), "Subscription or Trigger"
	}
	switch found := filterByName(candidates, getRef, name); {
	// A name without a namespace could also match a resource of the unreachable dispatcher.
	case err != nil && (len(found) != 1 || !strings.Contains(name, "/")):
		return remoteResource{}, err
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return remoteResource{}, newAmbiguousNameError(name, found, getRef)
	}
	if topics := filterByName(all, getRef, name); len(topics) > 0 {
		return remoteResource{}, fmt.Errorf("%s is not a Subscription or Trigger: 'backstop get %s' lists those that it has", topics[0].Ref, formatFullName(topics[0].Ref))
	}
	return remoteResource{}, fmt.Errorf("no %s is named %q: 'backstop get' lists them", description, name)
}

// filterByName returns the items that match name. A bare name is looked up in the
// namespace default, and then in all namespaces. KIND/NAME is accepted too, as in kubectl.
func filterByName[T any](items []T, getRef func(T) model.Ref, name string) (found []T) {
	var patterns []model.Ref
	switch parts := strings.Split(name, "/"); {
	case slices.Contains(parts, ""):
	case len(parts) == 1:
		patterns = []model.Ref{{Namespace: "default", Name: parts[0]}, {Name: parts[0]}}
	case len(parts) == 2:
		patterns = []model.Ref{{Namespace: parts[0], Name: parts[1]}, {Kind: parts[0], Namespace: "default", Name: parts[1]}, {Kind: parts[0], Name: parts[1]}}
	case len(parts) == 3:
		patterns = []model.Ref{{Kind: parts[0], Namespace: parts[1], Name: parts[2]}}
	}
	for _, pattern := range patterns {
		for _, item := range items {
			ref := getRef(item)
			if ref.Name == pattern.Name && (pattern.Namespace == "" || pattern.Namespace == ref.Namespace) && (pattern.Kind == "" || strings.EqualFold(pattern.Kind, ref.Kind)) {
				found = append(found, item)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}

func newAmbiguousNameError[T any](name string, found []T, getRef func(T) model.Ref) error {
	text := fmt.Sprintf("%q names %d resources; give one of:", name, len(found))
	for _, item := range found {
		text += "\n  " + formatFullName(getRef(item))
	}
	return errors.New(text)
}

// formatFullName returns KIND/NAMESPACE/NAME, which is unambiguous.
func formatFullName(ref model.Ref) string {
	return strings.ToLower(ref.Kind) + "/" + ref.Namespace + "/" + ref.Name
}

// configureSubscriptionCommand sets up a command whose first argument names a
// subscription. maxExtraArgs limits the remaining arguments, or is -1 for no limit.
func (f *remoteFlags) configureSubscriptionCommand(cmd *cobra.Command, maxExtraArgs int, run func(cmd *cobra.Command, s remoteResource, extraArgs []string) error) *cobra.Command {
	f.register(cmd)
	cmd.Long += "\n\n" + nameHelp
	cmd.ValidArgsFunction = f.completeNames(false)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || maxExtraArgs >= 0 && len(args) > 1+maxExtraArgs {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := f.findResource(cmd.Context(), args[0], false)
		if err != nil {
			return err
		}
		return run(cmd, s, args[1:])
	}
	return cmd
}
