package idle

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapProgram drops the pages of the binary, most of which only start-up needed. The page cache serves those that are used again.
func unmapProgram() {
	maps, _ := os.ReadFile("/proc/self/smaps") // Without /proc the pages stay.
	for _, m := range cleanMappings(string(maps)) {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, unix.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// cleanMappings returns the read-only mappings of files in which no page differs from the file, as a relocated one does.
func cleanMappings(smaps string) (clean []mapping) {
	var current mapping
	var readOnlyFile bool
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && strings.Contains(fields[0], "-"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			permissions, inode := fields[1], fields[4]
			readOnlyFile = err == nil && (permissions == "r--p" || permissions == "r-xp") && inode != "0"
		case readOnlyFile && len(fields) == 3 && fields[0] == "Anonymous:" && fields[1] == "0":
			clean = append(clean, current)
		}
	}
	return clean
}
