// Package digest turns a listing's bytes into canonical definitions, with their hashes and cues.
//
// That is a function of the bytes alone, so this is the one place that caches it.
package digest

import (
	"errors"
	"strings"
	"unsafe"

	"mcptap/baseline"
	"mcptap/baseline/cues"
	"mcptap/internal/capture"
)

// Item is one definition, and never changes.
type Item struct {
	// Name is capped as in events.
	Name                  string
	Pin, DescHash, Schema string
	Cues                  cues.Result
	// Text is the canonical form. It is empty in an item that a judge has from an event without its definition.
	Text string
	// ToolKey is set in an item that a judge has from an event, since the uncut name is not known there.
	ToolKey string

	uncutName string
	ambiguity string
}

// Key returns the item's tool_key on a server.
func (it *Item) Key(server string, kind baseline.Kind) string {
	if it.ToolKey != "" {
		return it.ToolKey
	}
	return baseline.Key(server, kind, it.uncutName)
}

// Page is the definitions in one response, and never changes.
type Page struct {
	Kind  baseline.Kind
	Items []*Item
	// Digest covers the pins, in their order.
	Digest string
	// Fault and Detail say what kept the page from being read whole and one way.
	Fault  capture.Reason
	Detail string
}

// NewPage returns a page of items that are already digested.
func NewPage(kind baseline.Kind, items []*Item) *Page {
	pins := make([]string, len(items))
	for i, it := range items {
		pins[i] = it.Pin
	}
	return &Page{Kind: kind, Items: items, Digest: baseline.Digest(pins...)}
}

// TooManyTools is the detail of the fault of a listing that is too long.
const TooManyTools = "the listing has more items than max-tools"

// Digester remembers pages and definitions by their exact bytes, since most repeat. It is not safe for concurrent use.
type Digester struct {
	maxTools int
	scanner  cues.Scanner
	pages    *cache[rawKey, *Page]
	// lasting finds a page by the address of bytes that never change, without reading them.
	lasting *cache[*byte, *Page]
	items   *cache[rawKey, *Item]
	// texts holds recent canonical texts by pin.
	texts *cache[string, string]
	// novel counts the definitions that were not known when they came.
	novel int
}

type rawKey struct {
	kind baseline.Kind
	raw  string
}

const (
	cacheBytes = 16 << 20
	// itemBytes is about what an item takes besides its text.
	itemBytes = 400
)

// New returns a digester that reads up to maxTools items of a page.
func New(maxTools int) *Digester {
	return &Digester{
		maxTools: maxTools,
		pages:    newCache[rawKey, *Page](cacheBytes),
		lasting:  newCache[*byte, *Page](cacheBytes),
		items:    newCache[rawKey, *Item](cacheBytes),
		texts:    newCache[string, string](cacheBytes),
	}
}

// Lasting is Page for bytes that stay as they are, and are likely to be handed over again.
func (d *Digester) Lasting(kind baseline.Kind, raw []byte) *Page {
	page, known := d.lasting.get(&raw[0])
	if !known || page.Kind != kind {
		page = d.Page(kind, raw)
		d.lasting.put(&raw[0], page, len(raw)+len(page.Items)*itemBytes)
	}
	return page
}

// Page digests a JSON array of tools or prompts, or the value of a server's instructions.
func (d *Digester) Page(kind baseline.Kind, raw []byte) *Page {
	if page, known := d.pages.get(borrow(kind, raw)); known {
		return page
	}
	novel := d.novel
	page := d.read(kind, raw)
	// A full table makes room only for a list that has come before, as its definitions show.
	if d.novel == novel || d.pages.size+len(raw) <= cacheBytes {
		remember(d.pages, kind, raw, page, len(page.Items))
	}
	return page
}

func (d *Digester) read(kind baseline.Kind, raw []byte) *Page {
	values, stray, err := d.Split(kind, raw)
	items := make([]*Item, len(values))
	for i, value := range values {
		items[i] = d.item(kind, value)
	}
	page := NewPage(kind, items)
	if kind == baseline.Instructions {
		page.Digest = items[0].Pin
	}
	switch {
	case errors.Is(err, baseline.ErrTooMany):
		page.Fault = capture.OverLimit
		page.Detail = TooManyTools
	case err != nil:
		page.Fault = capture.Undecodable
		page.Detail = "the list is not a JSON array"
	default:
		page.Detail = ambiguity(items, stray)
		if page.Detail != "" {
			page.Fault = capture.Ambiguous
		}
	}
	return page
}

// ambiguity says why clients can read a page in more than one way, if they can.
func ambiguity(items []*Item, stray bool) string {
	pins := make(map[string]string, len(items))
	for _, it := range items {
		if it.ambiguity != "" {
			return it.ambiguity
		}
		if other, repeated := pins[it.Name]; repeated && other != it.Pin {
			return "two definitions share a name"
		}
		pins[it.Name] = it.Pin
	}
	if stray {
		return "the list has an item that is not an object"
	}
	return ""
}

// Split returns the bytes of each of a page's Items, and whether it has others that no client takes for a definition.
func (d *Digester) Split(kind baseline.Kind, raw []byte) (values [][]byte, stray bool, err error) {
	if kind == baseline.Instructions {
		return [][]byte{raw}, false, nil
	}
	all, err := baseline.Split(raw, d.maxTools)
	values = all[:0]
	for _, value := range all {
		if value[0] == '{' {
			values = append(values, value)
		}
	}
	return values, len(values) < len(all), err
}

func (d *Digester) item(kind baseline.Kind, raw []byte) *Item {
	if it, known := d.items.get(borrow(kind, raw)); known {
		return it
	}
	def := baseline.Parse(kind, raw)
	it := &Item{
		// Records keep the name, and must not keep the text alive with it.
		Name: strings.Clone(baseline.Cap(def.Name, baseline.MaxName)),
		Pin:  def.Pin, DescHash: def.DescHash, Schema: def.Schema, Cues: d.scanner.Scan(def), Text: def.Text,
		uncutName: def.Name, ambiguity: def.Ambiguity,
	}
	// A definition comes back outside its page only if the server reorders or changes its list, so most need no copy.
	if _, again := d.texts.get(def.Pin); again {
		remember(d.items, kind, raw, it, 1)
	} else {
		d.novel++
		d.RememberText(def.Pin, def.Text)
	}
	return it
}

// Text returns the canonical text of a pin that was digested lately, or nothing.
func (d *Digester) Text(pin string) string {
	text, _ := d.texts.get(pin)
	return text
}

// RememberText makes Text know one that came from elsewhere.
func (d *Digester) RememberText(pin, text string) { d.texts.put(pin, text, len(text)) }

// borrow views bytes as a key for one look-up, where a copy would cost as much as the scan that found them.
func borrow(kind baseline.Kind, raw []byte) rawKey {
	return rawKey{kind, unsafe.String(unsafe.SliceData(raw), len(raw))}
}

// remember copies the bytes, unless they alone would overflow the table.
func remember[V any](table *cache[rawKey, V], kind baseline.Kind, raw []byte, value V, items int) {
	if len(raw) <= cacheBytes {
		table.put(rawKey{kind, string(raw)}, value, len(raw)+items*itemBytes)
	}
}
