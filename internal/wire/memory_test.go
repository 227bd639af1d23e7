package wire

import (
	"testing"
	"time"

	"mcptap/internal/capture"
)

func TestTheOverdraftRefillsOnceForEachSecondThatPasses(t *testing.T) {
	for back, want := range map[time.Duration]int64{
		12 * time.Second:     0,
		time.Hour:            overdraftPerSecond,
		365 * 24 * time.Hour: overdraftPerSecond,
	} {
		m := NewMemory(capture.NewBudget(1 << 20))
		now := time.Unix(1_800_000_000, 0)
		m.Tick(now)
		m.overdraft = 0
		m.Tick(now.Add(-back))
		m.Tick(now.Add(time.Second - back))
		if m.overdraft != want {
			t.Errorf("%v back: %d bytes, want %d", back, m.overdraft, want)
		}
	}
}
