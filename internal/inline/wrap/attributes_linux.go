package wrap

import "syscall"

// attributes passes on the one signal that cannot be forwarded.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
