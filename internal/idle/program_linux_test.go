package idle

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatTheFileCanRestoreAreDropped(t *testing.T) {
	const smaps = `00400000-00500000 r-xp 00000000 fe:00 71 /opt/my tools/mcptap
Rss:                 900 kB
Anonymous:             0 kB
00500000-00600000 r--p 00100000 fe:00 71 /opt/my tools/mcptap
Anonymous:             0 kB
00600000-00700000 r--p 00200000 fe:00 71 /relocated
Anonymous:            40 kB
00700000-00800000 rw-p 00300000 fe:00 71 /writable
Anonymous:             0 kB
7f0000000000-7f0001000000 rw-s 00000000 00:09 99 socket:[99]
Anonymous:             0 kB
7ffc00000000-7ffc00002000 r-xp 00000000 00:00 0 [vdso]
Anonymous:             0 kB
`
	if got, want := cleanMappings(smaps), []mapping{{0x400000, 0x500000}, {0x500000, 0x600000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestTheProgramRunsOnWithoutItsPages(t *testing.T) {
	unmapProgram()
	if own, err := os.ReadFile("/proc/self/smaps"); err != nil || len(cleanMappings(string(own))) == 0 {
		t.Errorf("the test's own binary was not found (%v)", err)
	}
}
