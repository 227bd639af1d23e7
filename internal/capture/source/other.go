//go:build !linux

package source

import (
	"errors"
	"net"

	"github.com/rs/zerolog"
)

func openInterface(Config, zerolog.Logger) (Live, error) {
	return nil, errors.New("--interface works on Linux only: use --vxlan-listen, or pipe `tcpdump -U -w -` into `mcptap read -`")
}

// receive hands each datagram to keep until reading fails.
func receive(conn *net.UDPConn, keep func([][]byte)) error {
	buffer := make([]byte, maxDatagram)
	for {
		n, err := conn.Read(buffer)
		if err != nil {
			return err
		}
		keep([][]byte{buffer[:n]})
	}
}

// socketDrops reports false, since only Linux counts drops for each socket.
func socketDrops(*net.UDPConn) (uint32, bool) { return 0, false }
