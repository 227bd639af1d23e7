//go:build !linux

package idle

// UnmapProgram does nothing here.
func UnmapProgram() {}
