package report

import (
	"slices"
	"strings"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/cues"
	"mcptap/baseline/diff"
	"mcptap/baseline/review"
)

// The page's bounds. It says what each of them leaves out.
const (
	maxChanges  = 200
	maxServers  = 200
	maxMoments  = 30
	maxParts    = 100
	maxClients  = 20
	maxCues     = 10
	maxLine     = 400
	maxPartSize = 64 << 10
	maxDiffSize = 2 << 20
	// markup is what a row or a segment is charged beyond its text.
	markup = 64
)

// some is the start of a list, and the number of elements left out.
type some[T any] struct {
	Shown []T
	More  int
}

func atMost[T any](n int, list []T) some[T] {
	n = min(n, len(list))
	return some[T]{list[:n], len(list) - n}
}

type page struct {
	Now                            time.Time
	Paged, Pending, Overdue, Tools int
	ServerCount                    int
	// Queue holds what is pending, and what was rejected and served again.
	Queue   some[*review.Change]
	Changes []change
	Servers some[server]

	baseline *review.Baseline
	// room is what is left of maxDiffSize.
	room int
}

type change struct {
	*review.Change
	Parts   some[part]
	Clients some[*review.Client]
}

type part struct {
	*review.Part
	Left, Right string
	Open        bool
	NewCues     some[cues.Match]
	Rows        some[row]
}

type row struct {
	Path     string
	Segments []diff.Segment
}

type server struct {
	*review.Server
	Pending  int
	Timeline some[moment]
}

// moment is a change or, with Decision set, one person's decision on Count definitions.
type moment struct {
	At       time.Time
	Change   *review.Change
	Linked   bool
	Decision *baseline.Decision
	Label    string
	Count    int
}

func newPage(b *review.Baseline) (*page, error) {
	p := &page{Now: b.Now, Pending: len(b.Pending()), ServerCount: len(b.Servers), baseline: b, room: maxDiffSize}
	var queue []*review.Change
	for _, c := range b.Changes {
		if c.Status == review.Pending || c.ServedAgain {
			queue = append(queue, c)
		}
		if c.Status == review.Pending && c.Lead().Route == baseline.Page {
			p.Paged++
		}
		if c.Overdue {
			p.Overdue++
		}
	}
	p.Queue = atMost(maxChanges, queue)
	for _, c := range p.Queue.Shown {
		if err := p.addChange(c); err != nil {
			return nil, err
		}
	}
	p.addServers()
	return p, nil
}

func (p *page) addChange(c *review.Change) error {
	clients, err := p.baseline.Clients(c)
	if err != nil {
		return err
	}
	shown := change{Change: c, Clients: atMost(maxClients, clients)}
	for _, it := range atMost(maxParts, c.Items).Shown {
		if p.room <= 0 {
			break
		}
		compared, err := p.baseline.Part(it)
		if err != nil {
			return err
		}
		shown.Parts.Shown = append(shown.Parts.Shown, p.newPart(compared))
	}
	shown.Parts.More = len(c.Items) - len(shown.Parts.Shown)
	p.Changes = append(p.Changes, shown)
	return nil
}

func (p *page) newPart(compared *review.Part) part {
	shown := part{Part: compared, NewCues: atMost(maxCues, compared.Cues)}
	shown.Left, shown.Right = compared.Headings()
	shown.Open = compared.Status() != review.Approved && (compared.Verdict != baseline.NewServer || len(compared.Definition.Cues) > 0)
	size := 0
	for _, c := range compared.Changes {
		if size >= maxPartSize {
			shown.Rows.More++
			continue
		}
		r := row{Path: c.Path}
		size += markup + min(len(c.Path), maxLine)
		for _, s := range diff.Words(c.Before, c.After) {
			if size >= maxPartSize {
				r.Segments = append(r.Segments, diff.Segment{Op: diff.Equal, Text: clip(" ", 0)})
				break
			}
			if s.Op == diff.Equal {
				s.Text = abridge(s.Text)
			}
			s.Text = clip(s.Text, maxPartSize-size)
			r.Segments, size = append(r.Segments, s), size+markup+len(s.Text)
		}
		shown.Rows.Shown = append(shown.Rows.Shown, r)
	}
	p.room -= size + maxLine*(1+len(shown.NewCues.Shown))
	return shown
}

// abridge drops the middle of a long unchanged stretch, which could otherwise crowd out the change behind it.
func abridge(s string) string {
	if len(s) <= 3*maxLine {
		return s
	}
	return strings.ToValidUTF8(s[:maxLine]+" … (unchanged) … "+s[len(s)-maxLine:], "")
}

// addServers puts the servers in the order of their most urgent change.
func (p *page) addServers() {
	seen := map[*review.Server]bool{}
	for _, c := range p.baseline.Changes {
		s := c.Server
		if seen[s] {
			continue
		}
		seen[s], p.Tools = true, p.Tools+countTools(s)
		if len(p.Servers.Shown) == maxServers {
			p.Servers.More++
		} else {
			p.Servers.Shown = append(p.Servers.Shown, p.newServer(s))
		}
	}
}

func countTools(s *review.Server) (n int) {
	for _, t := range s.Tools {
		if t.Definitions[0].Kind == baseline.Tool && !t.Removed {
			n++
		}
	}
	return n
}

func (p *page) newServer(s *review.Server) server {
	shown := server{Server: s}
	var moments []moment
	for _, r := range p.baseline.History(s.Changes) {
		if n := len(moments) - 1; n >= 0 && moments[n].At.Equal(r.At) && moments[n].Decision.By == r.By && moments[n].Decision.Outcome == r.Outcome {
			moments[n].Count++
		} else {
			moments = append(moments, moment{At: r.At, Decision: r.Decision, Label: r.Definition.Label(), Count: 1})
		}
	}
	for _, c := range s.Changes {
		if c.Status == review.Pending {
			shown.Pending++
		}
		moments = append(moments, moment{At: c.At, Change: c, Linked: slices.Contains(p.Queue.Shown, c)})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return b.At.Compare(a.At) })
	shown.Timeline = atMost(maxMoments, moments)
	return shown
}
