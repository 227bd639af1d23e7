package sensor

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// tableRoom is for the tables and caches beside the buffers.
	tableRoom = 64 << 20
	// sightingRoom is for a sighting in memory, with its finding and its share of garbage.
	sightingRoom = 8 << 10
)

// limitGarbage keeps full buffers from doubling with garbage, and leaves room for the baseline so that the collector never thrashes.
func (s *Sensor) limitGarbage() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	needed := max(int64(s.cfg.Capture.MaxBuffered)+tableRoom+int64(s.pipeline.Resident())*sightingRoom, int64(live[0].Value.Uint64())*5/4)
	if needed > s.memoryLimit {
		s.memoryLimit = needed
		debug.SetMemoryLimit(needed)
	}
}
