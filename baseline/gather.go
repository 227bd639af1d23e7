package baseline

import "time"

// A change gathers until it has been quiet, but a server that never pauses must not put off its page.
const (
	quietTime   = 2 * time.Second
	longestTime = 30 * time.Second
)

// ChangeCloses reports whether a change that was opened and last added to at the given times is complete by now.
func ChangeCloses(opened, changed, now time.Time) bool {
	return now.Sub(changed) >= quietTime || now.Sub(opened) >= longestTime
}
