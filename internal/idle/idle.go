// Package idle gives memory back while a sensor is quiet, as most sidecars are for most of the day.
package idle

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	quiet = 10 * time.Second
	// smallHeap takes a few milliseconds to collect, which can be spent again on what scrapes and heartbeats leave behind.
	smallHeap = 16 << 20
)

// Trim releases memory whenever a count of work has stood still for a while, until ctx ends.
func Trim(ctx context.Context, work func() uint64) {
	ticker := time.NewTicker(quiet)
	defer ticker.Stop()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for last, due := work(), true; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if now := work(); now != last {
			last, due = now, true
		} else if due {
			debug.FreeOSMemory()
			metrics.Read(live)
			due = live[0].Value.Uint64() < smallHeap
			unmapProgram()
		}
	}
}
