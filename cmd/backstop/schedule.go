package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	eventingduck "knative.dev/eventing/pkg/apis/duck/v1"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/backoff"
	"backstop.dev/shared/manifest"
	"backstop.dev/shared/model"
)

func init() { registerCommand(newScheduleCommand) }

// scheduleGroup is a delivery policy on a backend, and the subscriptions that have it.
type scheduleGroup struct {
	names    []string
	kind     *apis.Kind
	delivery model.Delivery
}

type scheduleOptions struct {
	manifests                    manifestFlags
	name, backend                string
	retry, jitter                int32
	policy, delay, maxDelay, ttl string
	all                          bool
}

func newScheduleCommand() *cobra.Command {
	var o scheduleOptions
	cmd := &cobra.Command{
		Use:   "schedule (-f PATH... | flags)",
		Short: "Show each wait of a retry policy and the running total",
		Long: `Show the wait before each retry and the running total, capped beside uncapped,
and how the backend implements them. The policy is that of each Subscription
and Trigger in the manifests, after inheritance, or the one that the flags give.
Durations in flags are ISO 8601 (PT10M) or short (10m).`,
		Example: "  backstop schedule -f examples/broker.yaml\n  backstop schedule --retry 100 --backoff-delay PT1S --backoff-max PT10M",
		RunE: func(cmd *cobra.Command, args []string) error {
			loadGroups := o.loadFromFlags
			if len(o.manifests.source.Paths)+len(args) > 0 {
				loadGroups = o.loadFromManifests
			}
			groups, err := loadGroups(cmd, args)
			if err != nil {
				return err
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			for i, group := range groups {
				if i > 0 {
					fmt.Fprintln(out)
				}
				if err := group.printTable(cmd.Context(), out, o.all); err != nil {
					return err
				}
			}
			return out.Flush()
		},
	}
	o.manifests.register(cmd)
	flags, defaults := cmd.Flags(), model.DefaultDelivery().Backoff
	flags.StringVar(&o.name, "name", "", "show only the Subscription or Trigger `[NAMESPACE/]NAME`")
	flags.BoolVar(&o.all, "all", false, "list every retry, however many")
	flags.Int32Var(&o.retry, "retry", int32(defaults.Retries), "how many retries")
	flags.StringVar(&o.policy, "backoff-policy", string(defaults.Policy), "exponential or linear")
	flags.StringVar(&o.delay, "backoff-delay", backoff.FormatDuration(defaults.Delay), "the `DURATION` from which waits grow")
	flags.StringVar(&o.maxDelay, "backoff-max", "", "the `DURATION` that caps waits")
	flags.Int32Var(&o.jitter, "backoff-jitter", 0, "the `PERCENT` by which a wait may be shortened")
	flags.StringVar(&o.ttl, "ttl", "", "the `DURATION` after which an event expires")
	flags.StringVar(&o.backend, "backend", kinds[0].Backend, "the backend to describe")
	return cmd
}

// policyFlags maps each delivery field to its flag.
var policyFlags = map[string]string{
	"retry": "retry", "backoffPolicy": "backoff-policy", "backoffDelay": "backoff-delay",
	"backoffMax": "backoff-max", "backoffJitter": "backoff-jitter", "ttl": "ttl", "": "backend",
}

func (o *scheduleOptions) loadFromFlags(cmd *cobra.Command, _ []string) ([]*scheduleGroup, error) {
	if o.name != "" {
		return nil, errors.New("--name needs manifests: give -f PATH")
	}
	kind := kinds.ForBackend(o.backend)
	if kind == nil {
		return nil, fmt.Errorf("--backend must be one of %s", formatBackendNames())
	}
	spec := &apis.DeliverySpec{BackoffMax: toISODuration(o.maxDelay), BackoffJitter: &o.jitter, TTL: toISODuration(o.ttl)}
	spec.Retry, spec.BackoffDelay = &o.retry, toISODuration(o.delay)
	spec.BackoffPolicy = new(eventingduck.BackoffPolicyType(o.policy))
	var flagErrors []error
	for _, fieldErr := range spec.Validate(cmd.Context()).WrappedErrors() {
		for _, field := range fieldErr.Paths {
			flagErrors = append(flagErrors, fmt.Errorf("--%s: %s", policyFlags[field], fieldErr.Message))
		}
	}
	return []*scheduleGroup{{kind: kind, delivery: apis.Declared{Spec: spec}.Policy(kind.ChannelOrder)}}, errors.Join(flagErrors...)
}

// toISODuration converts Go's duration syntax to ISO 8601, and returns other text
// unchanged. It returns nil for "".
func toISODuration(text string) *string {
	if text == "" {
		return nil
	}
	if d, err := time.ParseDuration(text); err == nil {
		text = backoff.FormatDuration(d)
	}
	return &text
}

func (o *scheduleOptions) loadFromManifests(cmd *cobra.Command, args []string) (groups []*scheduleGroup, _ error) {
	for _, flag := range policyFlags {
		if cmd.Flags().Changed(flag) {
			return nil, fmt.Errorf("--%s cannot be combined with manifests, which have their own policies", flag)
		}
	}
	result, err := o.manifests.loadValidManifests(cmd, args)
	if err != nil {
		return nil, err
	}
	for _, diagnostic := range result.Diagnostics {
		if diagnostic.Severity == manifest.Warning {
			cmd.PrintErrln(diagnostic)
		}
	}
	type key struct {
		backend  string
		delivery model.Delivery
	}
	groupsByKey := map[key]*scheduleGroup{}
	for _, topic := range result.Model.Topics {
		for _, s := range topic.Subscriptions {
			if o.name != "" && o.name != s.Name && o.name != s.Namespace+"/"+s.Name {
				continue
			}
			k := key{topic.Backend, s.Delivery}
			k.delivery.DeadLetterSink = nil
			if groupsByKey[k] == nil {
				groupsByKey[k] = &scheduleGroup{kind: kinds.ForBackend(topic.Backend), delivery: k.delivery}
				groups = append(groups, groupsByKey[k])
			}
			groupsByKey[k].names = append(groupsByKey[k].names, s.String())
		}
	}
	if len(groups) == 0 {
		return nil, errors.New(strings.TrimSpace("the manifests have no Subscription or Trigger " + o.name))
	}
	return groups, nil
}
