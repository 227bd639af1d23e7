package sensor

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tableRoom is for the tables and caches beside the buffers.
const tableRoom = 64 << 20

// limitGarbage keeps full buffers from doubling with garbage, and gives way to a large baseline so that the collector never thrashes.
func (s *Sensor) limitGarbage(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	limit := int64(s.cfg.Capture.MaxBuffered) + tableRoom
	debug.SetMemoryLimit(limit)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	s.every(ctx, time.Second, func() {
		metrics.Read(live)
		if needed := int64(live[0].Value.Uint64()) * 5 / 4; needed > limit {
			limit = needed
			debug.SetMemoryLimit(limit)
		}
	})
}
