package policy

import (
	"fmt"
	"time"

	"backstop.dev/shared/backend"
)

// retentionWarningShare is how much of a retention limit a pending event may use
// before status warns.
const retentionWarningShare = 0.8

// GetRetentionWarningTime returns the time before which events are near maxAge.
func GetRetentionWarningTime(maxAge time.Duration, now time.Time) time.Time {
	return now.Add(-time.Duration(retentionWarningShare * float64(maxAge)))
}

// GetRetentionWarning says that retention will soon remove pending events, or
// returns "". floor is the cursor's first pending position, and nearMaxAge is the
// position of GetRetentionWarningTime, or nil.
func GetRetentionWarning(bounds backend.Bounds, nearMaxAge, floor backend.Offsets) string {
	const warning = "pending events are near %s, past which they are removed"
	for partition := range min(len(floor), len(bounds.Next)) {
		first := max(floor[partition], bounds.First[partition])
		if first < nearMaxAge.Get(int32(partition)) {
			return fmt.Sprintf(warning, bounds.Retention.MaxAgeSetting)
		}
		capacity := backend.Offsets(bounds.Retention.Capacity).Get(int32(partition))
		if capacity > 0 && float64(bounds.Next[partition]-first) > retentionWarningShare*float64(capacity) {
			return fmt.Sprintf(warning, bounds.Retention.CapacitySetting)
		}
	}
	return ""
}
