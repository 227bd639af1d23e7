package traffic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

func quote(s string) string {
	// Invalid text is replaced, which is all that the error would say.
	quoted, _ := jsontext.AppendQuote(nil, s)
	return string(quoted)
}

// Tool returns the JSON of a tool that takes a path.
func Tool(name, description string) string {
	return `{"name":` + quote(name) + `,"description":` + quote(description) +
		`,"inputSchema":{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}}`
}

// prose makes up text in the vocabulary of real descriptions.
type prose struct {
	rng   *rand.Rand
	words []string
}

func newProse(rng *rand.Rand) prose {
	return prose{rng, strings.Fields(`the a of to in for and or with by from this that is if when not only must use you can be are all each
		file directory repository issue page record query result results field value name path list search create update delete read write
		returns optional required default maximum number string identifier branch comment user project table column filter order limit cursor
		before after first contents metadata format token key owner label status timeout element browser request response tool call send`)}
}

func (p prose) word() string { return p.words[p.rng.IntN(len(p.words))] }

func (p prose) sentences(size int) string {
	var b strings.Builder
	for n := 1; b.Len() < size; n++ {
		if b.WriteString(p.word()); n%11 == 0 {
			b.WriteByte('.')
		}
		b.WriteByte(' ')
	}
	return strings.TrimSpace(b.String())
}

// between returns a number from low to high, with each doubling as likely as the next.
func (p prose) between(low, high int) int {
	return int(float64(low) * math.Pow(float64(high)/float64(low), p.rng.Float64()))
}

// Catalog makes up the tools of a server: 1 to 30 of them, in 2 to 90 KB.
func Catalog(rng *rand.Rand) []string {
	p := newProse(rng)
	tools := make([]string, 1+rng.IntN(30))
	size := p.between(max(2_000, 500*len(tools)), 90_000) / len(tools)
	for i := range tools {
		tools[i] = p.tool(fmt.Sprintf("%s_%s_%d", p.word(), p.word(), i), size)
	}
	return tools
}

func (p prose) tool(name string, size int) string {
	var b strings.Builder
	fmt.Fprintf(&b, `{"name":%q,"description":%q,"annotations":{"readOnlyHint":%t},"inputSchema":{"type":"object","properties":{"id":{"type":"string"}`,
		name, p.sentences(size/5), p.rng.IntN(2) == 0)
	for n := 0; b.Len() < size-150; n++ {
		fmt.Fprintf(&b, `,"%s_%d":`, p.word(), n)
		switch description := p.sentences(20 + p.rng.IntN(80)); p.rng.IntN(4) {
		case 0:
			fmt.Fprintf(&b, `{"type":"string","enum":[%q,%q,%q],"description":%q}`, p.word(), p.word(), p.word(), description)
		case 1:
			fmt.Fprintf(&b, `{"type":"integer","minimum":1,"maximum":%d,"description":%q}`, 10+p.rng.IntN(1000), description)
		case 2:
			fmt.Fprintf(&b, `{"type":"array","items":{"type":"string"},"description":%q}`, description)
		default:
			fmt.Fprintf(&b, `{"type":"string","description":%q}`, description)
		}
	}
	return b.String() + `},"required":["id"],"additionalProperties":false}}`
}
