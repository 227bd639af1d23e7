package pipeline

import (
	"errors"
	"slices"
	"strings"
	"unsafe"

	"mcptap/baseline"
	"mcptap/baseline/cues"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
)

// catalog remembers listings and single definitions by their exact bytes, since most repeat.
type catalog struct {
	pages *cache[rawKey, *page]
	// lasting finds a page by the address of bytes that never change, without reading them.
	lasting *cache[*byte, *page]
	items   *cache[rawKey, *item]
	// texts holds canonical text by pin, apart from the items so that sessions keep no text alive.
	texts   *cache[string, string]
	scanner cues.Scanner
	// novel counts the definitions that were not known when they came.
	novel int
}

type rawKey struct {
	kind baseline.Kind
	raw  string
}

// item is all that judging needs of one definition.
type item struct {
	// name is capped, since sessions hold items, and cut says that it differs from the whole.
	name                  string
	cut                   bool
	pin, descHash, schema string
	cues                  cues.Result
	ambiguity             string
}

// page is one listing's items, and what kept it from being read one way.
type page struct {
	items  []*item
	digest string
	// limit is the most items that the list was read for.
	limit int
	// unpaid is the memory that the first session to hold the page is charged for.
	unpaid int
	fault  capture.Reason
	detail string

	// uses and entries are the items as server serves them.
	server  string
	uses    []*usage
	entries []baseline.Entry
}

// itemSize is about what an item and its digests take.
const itemSize = 400

func newCatalog() catalog {
	return catalog{
		pages:   newCache[rawKey, *page](16 << 20),
		lasting: newCache[*byte, *page](16 << 20),
		items:   newCache[rawKey, *item](16 << 20),
		texts:   newCache[string, string](16 << 20),
	}
}

// borrow views bytes as a key for one look-up, where a copy would cost as much as the scan that found them.
func borrow(kind baseline.Kind, raw []byte) rawKey {
	return rawKey{kind, unsafe.String(unsafe.SliceData(raw), len(raw))}
}

// remember copies the bytes, unless they alone would overflow the table.
func remember[V any](table *cache[rawKey, V], kind baseline.Kind, raw []byte, value V, items int) {
	if len(raw) <= table.limit {
		table.put(rawKey{kind, string(raw)}, value, len(raw)+items*itemSize)
	}
}

func (c *catalog) listed(kind baseline.Kind, l *mcp.Listing, maxTools int) *page {
	if !l.Lasting || kind != baseline.Tool {
		return c.page(kind, l.Items, maxTools)
	}
	p, known := c.lasting.get(&l.Items[0])
	if !known {
		p = c.page(kind, l.Items, maxTools)
		c.lasting.put(&l.Items[0], p, len(l.Items)+len(p.items)*itemSize)
	}
	return p
}

func (c *catalog) page(kind baseline.Kind, raw []byte, maxTools int) *page {
	if known, ok := c.pages.get(borrow(kind, raw)); ok {
		return known
	}
	values, stray, err := objects(raw, maxTools)
	p := &page{items: make([]*item, len(values)), limit: maxTools}
	if stray {
		p.fault, p.detail = capture.Ambiguous, "the list has an item that is not an object"
	}
	pins := make([]string, len(values))
	byName := make(map[string]string, len(values))
	novel := c.novel
	for i, value := range values {
		it := c.item(kind, value)
		p.items[i], pins[i] = it, it.pin
		p.unpaid += itemSize + len(it.name)
		if other, repeated := byName[it.name]; repeated && other != it.pin {
			p.fault, p.detail = capture.Ambiguous, "two definitions share a name"
		}
		if byName[it.name] = it.pin; it.ambiguity != "" {
			p.fault, p.detail = capture.Ambiguous, it.ambiguity
		}
	}
	p.digest = baseline.Digest(pins...)
	if errors.Is(err, baseline.ErrTooMany) {
		p.fault, p.detail = capture.OverLimit, tooManyTools
	} else if err != nil {
		p.fault, p.detail = capture.Undecodable, "the list is not a JSON array"
	}
	// A full table makes room only for a list that has come before, as its definitions show.
	if c.novel == novel || c.pages.size+len(raw) <= c.pages.limit {
		remember(c.pages, kind, raw, p, len(values))
	}
	return p
}

// objects returns the items of a list that a client could take for definitions, and whether there were others.
func objects(raw []byte, maxTools int) (values [][]byte, stray bool, err error) {
	all, err := baseline.Split(raw, maxTools)
	values = slices.DeleteFunc(all, func(value []byte) bool { return value[0] != '{' })
	return values, len(values) < len(all), err
}

const tooManyTools = "the listing has more items than max-tools"

func (c *catalog) item(kind baseline.Kind, raw []byte) *item {
	if known, ok := c.items.get(borrow(kind, raw)); ok {
		return known
	}
	def := baseline.Parse(kind, raw)
	name := strings.Clone(capText(def.Name, maxName))
	it := &item{
		name: name, cut: name != def.Name, pin: def.Pin, descHash: def.DescHash, schema: def.Schema,
		cues: c.scanner.Scan(def), ambiguity: def.Ambiguity,
	}
	// A definition comes back outside its page only if the server reorders or changes its list, so most need no copy.
	_, again := c.texts.get(def.Pin)
	if again || kind == baseline.Instructions {
		remember(c.items, kind, raw, it, 1)
	}
	if !again {
		c.novel++
		c.texts.put(def.Pin, def.Text, len(def.Text))
	}
	return it
}

// text returns an item's canonical text, from its bytes if it has been forgotten.
func (c *catalog) text(kind baseline.Kind, it *item, raw func() []byte) string {
	text, ok := c.texts.get(it.pin)
	if !ok {
		text = baseline.Parse(kind, raw()).Text
		c.texts.put(it.pin, text, len(text))
	}
	return text
}

// instructed returns the page of a server's instructions, which it keeps since most servers have the same: none.
func (s *server) instructed(it *item) *page {
	if s.instructions == nil || s.instructions.items[0] != it {
		s.instructions = &page{items: []*item{it}, digest: it.pin, detail: it.ambiguity}
		if it.ambiguity != "" {
			s.instructions.fault = capture.Ambiguous
		}
	}
	return s.instructions
}
