package source

import (
	"net"
	"time"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// receive hands batches of datagrams to keep until reading fails.
func receive(conn *net.UDPConn, keep func([][]byte)) error {
	// lastReads keeps a flood from holding up the exit.
	const batch, lastReads = 32, 2048
	messages, datagrams := make([]ipv4.Message, batch), make([][]byte, batch)
	for i := range messages {
		messages[i].Buffers = [][]byte{make([]byte, maxDatagram)}
	}
	socket := ipv4.NewPacketConn(conn) // Reading in batches does not depend on the address family.
	read := func(flags int) error {
		n, err := socket.ReadBatch(messages, flags)
		if err != nil {
			return err
		}
		for i, m := range messages[:n] {
			datagrams[i] = m.Buffers[0][:m.N]
		}
		keep(datagrams[:n])
		return nil
	}
	err := read(0)
	for err == nil {
		err = read(0)
	}
	// The deadline may have passed while the process was not running, with datagrams still in the socket.
	if conn.SetReadDeadline(time.Time{}) == nil {
		for n := lastReads; n > 0 && read(unix.MSG_DONTWAIT) == nil; n-- {
			continue
		}
	}
	return err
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
