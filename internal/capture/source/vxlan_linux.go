package source

import (
	"net"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// receive hands batches of datagrams to keep until reading fails.
func receive(conn *net.UDPConn, keep func([][]byte)) error {
	const batch = 32
	messages, datagrams := make([]ipv4.Message, batch), make([][]byte, batch)
	for i := range messages {
		messages[i].Buffers = [][]byte{make([]byte, maxDatagram)}
	}
	socket := ipv4.NewPacketConn(conn) // Reading in batches does not depend on the address family.
	for {
		n, err := socket.ReadBatch(messages, 0)
		if err != nil {
			return err
		}
		for i, m := range messages[:n] {
			datagrams[i] = m.Buffers[0][:m.N]
		}
		keep(datagrams[:n])
	}
}

// socketDrops returns how many datagrams the kernel has dropped for the socket.
func socketDrops(conn *net.UDPConn) (uint32, bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, false
	}
	var info [unix.SK_MEMINFO_VARS]uint32
	var errno unix.Errno
	size := uint32(unsafe.Sizeof(info))
	err = raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	})
	return info[unix.SK_MEMINFO_DROPS], err == nil && errno == 0
}
