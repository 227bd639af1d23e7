package wire

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"

	"mcptap/internal/capture"
)

// start is what can stand where a message is due.
type start uint8

const (
	startsJunk start = iota
	startsHTTP
	startsProxyLine
	startsProxyBlock
	startsSettings
	startsTLS
)

const (
	// proxySignature opens version 2 of the PROXY protocol, after line ends that are skipped before any message.
	proxySignature = "\x00\r\nQUIT\n"
	proxyHeader    = len(proxySignature) + 4
	maxMethod      = 20
)

// classify says what text starts with and how long that is, or 0 while more is needed.
func classify(text []byte, searched int) (start, int) {
	switch {
	case text[0] == 0x16:
		return startsTLS, 1
	case text[0] != 0:
	case len(text) < frameHeader:
		return startsSettings, 0
	case string(text[3:frameHeader]) == "\x04\x00\x00\x00\x00\x00":
		return startsSettings, frameHeader
	case !bytes.HasPrefix(text, []byte(proxySignature)):
		return startsJunk, 0
	default:
		if len(text) >= proxyHeader {
			if end := proxyHeader + int(binary.BigEndian.Uint16(text[proxyHeader-2:])); end <= len(text) {
				return startsProxyBlock, end
			}
		}
		return startsProxyBlock, 0
	}
	word := 0
	for word < len(text) && word < maxMethod && ('A' <= text[word] && text[word] <= 'Z' || text[word] == '-') {
		word++
	}
	switch {
	case word == len(text):
		return startsHTTP, 0
	case word == 0 || text[word] != ' ' && text[word] != '/':
		return startsJunk, 0
	case string(text[:word]) == "PROXY":
		return startsProxyLine, bytes.IndexByte(text, '\n') + 1
	}
	return startsHTTP, headEnd(text, searched)
}

// begin acts on a complete start, and reports false when it is out of place.
func (c *Conn) begin(from capture.Side, kind start, text string) bool {
	switch {
	case kind == startsHTTP:
		return c.message(from, text)
	case c.requests+c.responses > 0:
		return false
	case kind == startsSettings:
		if c.direction(from) == Request {
			return false
		}
		c.startFrames(from, 0)
		c.h2.data(from, []byte(text))
	case kind == startsTLS:
		if !c.tunnelled || from != c.client {
			return false
		}
		c.handler.Tunnel(c.Server(), c.tunnel)
		c.Close()
	case !c.orient(from):
		return false
	default:
		c.proxied, c.tunnelled = proxiedClient(kind, text), true
	}
	return true
}

// proxiedClient returns the source address in a PROXY preamble, if it has one.
func proxiedClient(kind start, text string) (client netip.Addr) {
	if kind == startsProxyLine {
		if words := strings.Fields(text); len(words) > 2 {
			client, _ = netip.ParseAddr(words[2])
		}
		return client
	}
	const inet, inet6 = 1, 2
	switch family, addresses := text[proxyHeader-3]>>4, []byte(text[proxyHeader:]); {
	case family == inet && len(addresses) >= 4:
		client = netip.AddrFrom4([4]byte(addresses))
	case family == inet6 && len(addresses) >= 16:
		client = netip.AddrFrom16([16]byte(addresses))
	}
	return client
}
