package resolve

import (
	"fmt"
	"time"

	kn "knative.dev/pkg/apis"

	"backstop.dev/shared/apis"
	"backstop.dev/shared/model"
)

// maxUncappedWait is the wait above which a schedule without backoffMax gets a warning.
const maxUncappedWait = 24 * time.Hour

// CollectWarnings reports delivery settings of child that are valid but probably unintended.
func CollectWarnings(parent *Topic, child apis.Resource, s *model.Subscription) (warnings *kn.FieldError) {
	const path = "spec.delivery"
	schedule, declared := s.Delivery.Backoff, child.GetDelivery()
	expires := s.Delivery.TTL > 0 && s.Delivery.TTL <= maxUncappedWait
	if schedule.Max == 0 && !expires && schedule.Wait(schedule.Retries) > maxUncappedWait {
		schedule.Max = maxUncappedWait + 1
		warnings = newWarning(path, "waits grow past a day from retry %d of %d, with no cap; set backoffMax", schedule.Plateau(), schedule.Retries)
	}
	inherited := parent.Delivery.Policy("").Backoff
	switch {
	case !declared.SetsPolicy():
	case declared.Retry == nil && inherited.Retries > 0 && parent.Delivery.Spec.SetsPolicy():
		warnings = warnings.Also(newWarning(path, "hides retry: %d of %s, so nothing is retried; set retry here too", inherited.Retries, parent.Model.Ref))
	case declared.Retry == nil && inherited.Retries > 0:
		warnings = warnings.Also(newWarning(path, "hides the default of %d retries, so nothing is retried; set retry too", inherited.Retries))
	case schedule.Retries > 0 && s.Delivery.Backoff.Max == 0 && inherited.Max > 0:
		warnings = warnings.Also(newWarning(path, "hides the backoffMax of %s, so waits have no cap; set backoffMax here too", parent.Model.Ref))
	}
	return warnings
}

func newWarning(path, format string, args ...any) *kn.FieldError {
	return kn.ErrGeneric(fmt.Sprintf(format, args...), path).At(kn.WarningLevel)
}
