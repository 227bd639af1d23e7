//go:build !linux

package idle

// unmapProgram does nothing here.
func unmapProgram() {}
