package traffic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Workload names a mix of traffic for benchmarks.
type Workload string

// The workloads.
const (
	// Sessions initialise, list once and make ten calls.
	Sessions Workload = "sessions"
	// Mirror has one such session in five connections, and other HTTP in the rest.
	Mirror Workload = "mirror"
	// Listings initialise and list, from servers that repeat.
	Listings Workload = "listings"
	// Cold is Listings with every server and definition new.
	Cold Workload = "cold"
)

// Load describes one benchmark capture.
type Load struct {
	Workload Workload
	// Bytes is the payload after which no further connection opens.
	Bytes int
	Seed  uint64
	// Catalogs are the servers' tools, made up when there are none.
	Catalogs [][]string
	Gzip     bool
	// Carriers wrap each connection in further protocols, the outermost first.
	Carriers []func(Wire) Wire
}

// Counts are what a reader of the capture must find.
type Counts struct{ Listings, Tools int }

const (
	interleaved = 200
	servers     = 40
	maxResult   = 200_000
)

// turn is what one side sends before the other answers.
type turn struct {
	fromClient bool
	data       []byte
}

// script is a conversation that is played out a segment at a time.
type script struct {
	conn  *Conn
	turns []turn
}

func (s *script) ClientSends(data []byte) { s.turns = append(s.turns, turn{true, data}) }
func (s *script) ServerSends(data []byte) { s.turns = append(s.turns, turn{false, data}) }

// step sends one segment, and reports whether any are left.
func (s *script) step(mss int) bool {
	next := &s.turns[0]
	segment := next.data[:min(mss, len(next.data))]
	if next.fromClient {
		s.conn.ClientSends(segment)
	} else {
		s.conn.ServerSends(segment)
	}
	if next.data = next.data[len(segment):]; len(next.data) == 0 {
		s.turns = s.turns[1:]
	}
	return len(s.turns) > 0
}

type generator struct {
	Load
	prose
	// lines are lines of call results, escaped for JSON.
	lines  []string
	opened int
	counts Counts
}

// Generate plays the load on a network, 200 connections at a time.
func (l Load) Generate(n *Network) Counts {
	g := generator{Load: l, prose: newProse(rand.New(rand.NewPCG(l.Seed, 0)))}
	for len(l.Catalogs) == 0 && len(g.Catalogs) < servers {
		g.Catalogs = append(g.Catalogs, Catalog(g.rng))
	}
	for range 1000 {
		g.lines = append(g.lines, fmt.Sprintf(`%s \"%s\": %s\n`, g.sentences(30), g.word(), g.sentences(g.rng.IntN(80))))
	}
	var open []*script
	for left := l.Bytes; left > 0 || len(open) > 0; {
		for left > 0 && len(open) < interleaved {
			s := g.connection(n)
			for _, t := range s.turns {
				left -= len(t.data)
			}
			open = append(open, s)
		}
		if i := g.rng.IntN(len(open)); !open[i].step(n.MSS) {
			open[i].conn.Close()
			open = slices.Delete(open, i, i+1)
		}
	}
	return g.counts
}

func (g *generator) connection(n *Network) *script {
	g.opened++
	index := g.rng.IntN(len(g.Catalogs))
	client := netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, byte(g.opened / 50_000), byte(1 + g.opened%250)}), uint16(10_000+g.opened%50_000))
	s := &script{conn: n.Dial(client, netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 19, 0, byte(1 + index)}), 8080))}
	var wire Wire = s
	for _, carry := range g.Carriers {
		wire = carry(wire)
	}
	if g.Workload == Mirror && g.opened%5 != 0 {
		g.browse(wire)
		return s
	}
	server := &Server{Host: fmt.Sprintf("s%d.mcp.example:8080", index), Version: "1.4.0", Tools: g.Catalogs[index], SSE: g.rng.IntN(10) < 7, Gzip: g.Gzip}
	if g.Workload == Cold {
		server.Host, server.Tools = fmt.Sprintf("s%d.mcp.example:8080", g.opened), slices.Clone(server.Tools)
		for i, tool := range server.Tools {
			server.Tools[i] = strings.Replace(tool, `"description":"`, `"description":"Edition `+strconv.Itoa(g.opened)+`. `, 1)
		}
	}
	session := Connect(wire, server, "bench-client", fmt.Sprintf("%016x%016x", g.rng.Uint64(), g.rng.Uint64()))
	session.ListTools()
	g.counts.Listings++
	g.counts.Tools += len(server.Tools)
	if g.Workload == Sessions || g.Workload == Mirror {
		for range 10 {
			_, name, _ := strings.Cut(server.Tools[g.rng.IntN(len(server.Tools))], `"name":"`)
			name, _, _ = strings.Cut(name, `"`)
			session.Call(name, g.result())
		}
	}
	return s
}

// result returns escaped text whose size is log-normal, with a median of 2 KB.
func (g *generator) result() string {
	size := min(int(2000*math.Exp(1.5*g.rng.NormFloat64())), maxResult)
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(g.lines[g.rng.IntN(len(g.lines))])
	}
	return b.String()
}

// browse scripts HTTP that is not MCP: pages and a JSON API, in equal parts.
func (g *generator) browse(s Wire) {
	for i := range 10 {
		kind, body := "text/html", "<!doctype html><p>"+g.result()+"</p>"
		request := fmt.Sprintf("GET /pages/%d HTTP/1.1\r\nHost: www.example\r\nAccept: */*\r\n\r\n", i)
		if i%2 == 1 {
			query := `{"query":"` + g.sentences(60) + `"}`
			kind, body = "application/json", `{"total":1,"items":[{"id":7,"text":"`+g.result()+`"}]}`
			request = fmt.Sprintf("POST /api/search HTTP/1.1\r\nHost: www.example\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(query), query)
		}
		s.ClientSends([]byte(request))
		s.ServerSends(fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", kind, len(body), body))
	}
}
