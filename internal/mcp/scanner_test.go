package mcp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/capture"
	"mcptap/internal/wire"
)

// checkSkipper compares the word-at-a-time paths with the plain one, in pieces of the given size.
func checkSkipper(t *testing.T, text []byte, size int) {
	fast := skipper{depth: 1, limit: 5}
	slow := fast
	for piece := range slices.Chunk(text, size) {
		want := 0
		for ; want < len(piece) && slow.depth > 0; want++ {
			slow.step(piece[want])
		}
		if got, done := fast.container(piece); got != want || done != (slow.depth == 0) || fast != slow {
			t.Fatalf("%q in pieces of %d: skipped %d to %+v, want %d to %+v", text, size, got, fast, want, slow)
		} else if done {
			return
		}
	}
}

func TestSkipperAgreesWithAByteAtATime(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	parts := []string{`"`, `\`, `\`, `\"`, `\"`, `\\`, `[`, `{`, `[`, `]`, `]`, `#`, `}`, "a", "y_", "\xa2\xdc\xfb\xfd", strings.Repeat("x", 45)}
	for range 20_000 {
		var text []byte
		for from := rng.IntN(4); len(text) < 400; {
			text = append(text, parts[from+rng.IntN(len(parts)-from)]...)
			if rng.IntN(40) == 0 {
				text = append(text, '"')
			}
		}
		checkSkipper(t, text, 1+rng.IntN(400))
	}
}

func FuzzSkipper(f *testing.F) {
	f.Add([]byte(`{"a":"\\\"]`+strings.Repeat(`\"x`, 60)+`"}]`), uint8(200))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) { checkSkipper(t, text, int(size)+1) })
}

type scanned struct{ messages, lists []string }

func (s *scanned) exceeded(*message) {}

func (s *scanned) message(m *message) {
	s.messages = append(s.messages, fmt.Sprint(m.present, m.spans, string(m.kept.Bytes()), m.ambiguity, m.excess))
	for _, span := range m.spans {
		if span.member == tools {
			s.lists = append(s.lists, string(m.bytes(span)))
		}
	}
}

func scan(text []byte, size int) (found scanned) {
	setup := scanSetup{memory: wire.NewMemory(capture.NewBudget(1 << 30)), keys: newKeys(), maxListing: 1 << 24, maxDepth: 1 << 20}
	s := scanner{scanSetup: &setup, sink: &found}
	for piece := range slices.Chunk(text, size) {
		s.write(piece)
	}
	s.end()
	return found
}

// FuzzScanner checks that cuts change nothing, and that the list which a strict parser finds is found.
func FuzzScanner(f *testing.F) {
	f.Add([]byte(listing(1, toolsA)), uint8(0))
	f.Add([]byte(` {"x":[{"tools":1}],"r\u0065sult":{"a":-1e5,"_meta":{},"tools":["\\"]}}`), uint8(3))
	f.Add([]byte("["+initialize+","+greeting("1")+"] x"), uint8(7))
	f.Fuzz(func(t *testing.T, text []byte, size uint8) {
		whole, cut := scan(text, len(text)+1), scan(text, int(size)+1)
		if !slices.Equal(whole.messages, cut.messages) {
			t.Fatalf("whole %q, cut %q", whole.messages, cut.messages)
		}
		var strict struct {
			Result struct {
				Tools jsontext.Value `json:"tools"`
			} `json:"result"`
		}
		if json.Unmarshal(text, &strict) == nil && isArray(strict.Result.Tools) && !slices.Contains(whole.lists, string(strict.Result.Tools)) {
			t.Fatalf("found %q, want %s", whole.lists, strict.Result.Tools)
		}
	})
}
