package source

import (
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"mcptap/internal/capture"
)

// network is the offset at which the kernel lets a filter read the network header, whatever the link is.
const network = 1<<32 - 0x100000

// filter returns the kernel's program. Loopback shows each packet twice, so it drops the outgoing copy. Given ports,
// it also drops TCP on other ports and UDP that is no tunnel; tags, tunnels and fragments pass, to be read in full.
func filter(ports []uint32) []bpf.Instruction {
	accept, drop := bpf.RetConstant{Val: blockSize}, bpf.RetConstant{}
	program := []bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtLinkLayerType},
		bpf.JumpIf{Val: unix.ARPHRD_LOOPBACK, SkipFalse: 3},
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Val: unix.PACKET_OUTGOING, SkipFalse: 1},
		drop,
	}
	if len(ports) == 0 {
		return append(program, accept)
	}
	// Both families leave their header's length in X and the next protocol in A.
	program = append(program,
		bpf.LoadExtension{Num: bpf.ExtProto},
		bpf.JumpIf{Val: unix.ETH_P_IPV6, SkipFalse: 3},
		bpf.LoadConstant{Dst: bpf.RegX, Val: 40},
		bpf.LoadAbsolute{Off: network + 6, Size: 1},
		bpf.Jump{Skip: 6},
		bpf.JumpIf{Val: unix.ETH_P_IP, SkipFalse: 2},
		bpf.LoadAbsolute{Off: network + 6, Size: 2},
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 0x3fff, SkipFalse: 1},
		accept,
		bpf.LoadMemShift{Off: network},
		bpf.LoadAbsolute{Off: network + 9, Size: 1},
	)
	acceptAny := func(offset uint32, ports ...uint32) []bpf.Instruction {
		tests := []bpf.Instruction{bpf.LoadIndirect{Off: network + offset, Size: 2}}
		for _, port := range ports {
			tests = append(tests, bpf.JumpIf{Val: port, SkipFalse: 1}, accept)
		}
		return tests
	}
	tunnels := append(acceptAny(2, capture.PortVXLAN, capture.PortLinuxVXLAN, capture.PortGeneve), drop)
	program = append(program, bpf.JumpIf{Val: unix.IPPROTO_UDP, SkipFalse: uint8(len(tunnels))})
	program = append(program, tunnels...)
	program = append(program, bpf.JumpIf{Val: unix.IPPROTO_TCP, SkipTrue: 1}, accept)
	program = append(program, acceptAny(0, ports...)...)
	program = append(program, acceptAny(2, ports...)...)
	return append(program, drop)
}
