package dashboards

import (
	"bytes"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/spltest"
	"mcptap/internal/traffic"
	"mcptap/splunk"
	"mcptap/test/services"
)

// hostile would be SPL, a macro, a token, markup and a link if a view let it. The test looks for its first word in every search.
const hostile = "pwned\" | delete `x` $reason$ <img src=x> [a](/a)\u202e"

// estate is a Splunk that has watched a few servers for some days.
type estate struct {
	*spltest.Splunk
	t      *testing.T
	mcptap string
}

func newEstate(t *testing.T, mcptap string) *spltest.Splunk {
	e := &estate{must.Get(spltest.Load(must.Get(splunk.Files()))), t, mcptap}
	e.User = "analyst"
	must.Get(e.Search(`| makeresults | eval match="notes.*", owner="platform" | fields - _time | outputlookup append=true mcp_server_policy`))
	tickets := &traffic.Server{Host: "tickets.example", Version: "1.9", Tools: []string{
		traffic.Tool("get_ticket", "Return a ticket with its comments."),
		traffic.Tool("close_ticket", "Close a ticket. The reporter is told by email."),
	}}
	e.read(func(n *traffic.Network) { visit(n, tickets, "support-bot") })
	must.Get(e.Search("| `mcptap_first_seen` | eval reason=\"CHG-1041\" | `mcptap_approve`"))

	e.Now = e.Now.Add(48 * time.Hour)
	tickets.Version, tickets.Tools[1] = "1.10", traffic.Tool("close_ticket", "Close a ticket. The reporter and the watchers are told by email.")
	e.read(func(n *traffic.Network) { visit(n, tickets, "support-bot") })

	e.Now = e.Now.Add(24 * time.Hour)
	e.read(func(n *traffic.Network) {
		visit(n, &traffic.Server{Host: "odd.example", Version: hostile, Tools: []string{traffic.Tool(hostile, hostile)}}, hostile)
		conn := dial(n)
		conn.ClientSends([]byte("POST /mcp HTTP/1.1\r\nHost: tickets.example\r\nContent-Type: application/json\r\nContent-Length: 46\r\n\r\n" +
			`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		conn.ServerSends([]byte("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Encoding: gzip\r\nContent-Length: 12\r\n\r\nnot any gzip"))
		conn.Close()
	})
	e.read(func(n *traffic.Network) { traffic.Story(n, "notes.example") })
	e.health()
	return e.Splunk
}

func dial(n *traffic.Network) *traffic.Conn {
	n.Advance(time.Second)
	return n.Dial(netip.MustParseAddrPort("192.0.2.22:50000"), netip.MustParseAddrPort("192.0.2.11:80"))
}

func visit(n *traffic.Network, server *traffic.Server, client string) {
	conn := dial(n)
	traffic.Connect(conn, server, client, server.Host+server.Version[:3]).ListTools()
	conn.Close()
}

// read sends a script's packets through a tap with an empty disk, and waits for Splunk to learn from the events.
func (e *estate) read(script func(*traffic.Network)) {
	var capture bytes.Buffer
	must.Succeed(e.t, traffic.WritePcap(&capture, traffic.Record(e.Now, script)))
	events := services.Run(e.t, capture.Bytes(), e.mcptap, "read", "-", "--sensor", "gateway")
	e.index(e.Now.Add(time.Minute), events)
	must.Get(e.Advance(10 * time.Minute))
}

func (e *estate) index(at time.Time, events []byte) {
	if err := e.Index(at, events); err != nil {
		e.t.Fatal(err)
	}
}

// health writes what only a running sensor emits.
func (e *estate) health() {
	for i, event := range []emitter.Event{
		{Type: emitter.Heartbeat, Sensor: "notes", Health: &emitter.Health{Packets: 48211, Messages: 932, HasBaseline: true}},
		{Type: emitter.Heartbeat, Sensor: "gateway", Health: &emitter.Health{Packets: 7730104, Messages: 15208, Drops: 12}},
		{Type: emitter.Loss, Sensor: "gateway", Reason: "spool_full", Count: 12},
		{Type: emitter.Heartbeat, Sensor: "tickets", Health: &emitter.Health{Packets: 1920, Messages: 41}},
	} {
		event.ID, event.Instance, event.Timestamp = fmt.Sprint("health-", i), event.Sensor+"-0", e.Now.Add(-time.Minute)
		if event.Sensor == "tickets" {
			event.Timestamp = e.Now.Add(-3 * time.Hour)
		}
		e.index(event.Timestamp, event.AppendFlat(nil))
	}
}
