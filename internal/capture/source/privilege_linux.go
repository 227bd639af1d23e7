package source

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// packetSocket opens an AF_PACKET socket, with CAP_NET_RAW in effect for that call if it is only permitted.
//
// That lets an image mark the binary cap_net_raw+p. With +ep the kernel refuses to start it wherever the
// capability is withheld, and a sidecar that cannot start blocks its pod.
func packetSocket() (int, error) {
	// Capabilities belong to a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if unix.Capget(&header, &held[0]) == nil && held[0].Permitted&^held[0].Effective&(1<<unix.CAP_NET_RAW) != 0 {
		raised := held
		raised[0].Effective |= 1 << unix.CAP_NET_RAW
		if err := unix.Capset(&header, &raised[0]); err != nil {
			return 0, err
		}
		defer func() { _ = unix.Capset(&header, &held[0]) }() // Lowering a capability is always allowed.
	}
	// With no protocol the socket receives nothing until it is bound, so no packet escapes the filter.
	return unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
}
