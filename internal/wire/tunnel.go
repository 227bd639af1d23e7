package wire

import "mcptap/internal/capture"

// maxTunnels is twice the nesting that a service mesh has at its gateways.
const maxTunnels = 4

// streamTunnel reads the bodies of an HTTP/2 CONNECT as a connection of their own.
type streamTunnel struct {
	Exchange
	inner *Conn
}

func (c *Conn) enterTunnel(x *flight, authority string) {
	if c.depth == maxTunnels {
		c.handler.Fault(c.Server(), capture.Fault{Reason: capture.OverLimit, Side: c.client, Detail: "tunnels are nested too deeply"})
		return
	}
	x.Exchange = streamTunnel{x.Exchange, &Conn{
		handler: c.handler, memory: c.memory, client: c.client, oriented: true, handshake: true,
		proxied: c.proxied, tunnel: authority, tunnelled: true, depth: c.depth + 1,
	}}
}

func (t streamTunnel) sender(direction Direction) capture.Side {
	if direction == Request {
		return t.inner.client
	}
	return t.inner.Server()
}

func (t streamTunnel) Data(direction Direction, p []byte) { t.inner.Data(t.sender(direction), p) }

func (t streamTunnel) Lost(direction Direction, _ capture.Reason) {
	t.inner.Gap(t.sender(direction), -1)
}

func (t streamTunnel) Fault(direction Direction, reason capture.Reason, detail string) {
	t.inner.Fault(capture.Fault{Reason: reason, Side: t.sender(direction), Detail: detail})
}

func (t streamTunnel) End(direction Direction) { t.inner.End(t.sender(direction)) }

func (t streamTunnel) Close() {
	t.inner.Close()
	t.Exchange.Close()
}
