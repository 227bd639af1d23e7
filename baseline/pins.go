package baseline

import "time"

// Pins returns each definition that a tool has had, with the time of its latest sighting.
func (h *History) Pins(toolKey string) map[string]time.Time {
	pins := map[string]time.Time{}
	if t := h.tools[toolKey]; t != nil {
		for _, d := range t.all {
			if d.seen {
				pins[d.pin] = time.UnixMicro(max(d.first.micros, d.versionAt))
			}
		}
	}
	return pins
}
