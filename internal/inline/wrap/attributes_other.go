//go:build !linux

package wrap

import "syscall"

// attributes has nothing to add here, where the server of a killed wrapper meets the end of its input.
func attributes() *syscall.SysProcAttr { return nil }
