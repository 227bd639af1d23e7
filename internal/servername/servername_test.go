package servername

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestWordsStay(t *testing.T) {
	for _, path := range strings.Fields(`mcp v1/sse api/mcp-server @owner/name/mcp 2025-03-26/mcp v1alpha1 v1.2.3 .well-known/mcp
		redir307 badutf8sse us-east-1/k8s GitHub/MCP wp-json/mcp.php tenant42 s/~0123456789ab/mcp localhost:8080/mcp`) {
		if name := "h/" + path; Hide(name) != name {
			t.Errorf("%s became %s", name, Hide(name))
		}
	}
}

func TestKeysGo(t *testing.T) {
	for _, key := range strings.Fields(`9f86d081884c7d65 deadbe12 bob:hunter2 qWeRtYuIoPaSdFgHjKlZ 4711 839201748392 xkqzjwvbnpfh
		sk-live-xkqzjwvbnpfh a%20b Zm9v+YmFy/aB3/cXV4Zm9vYmFy MZXW6YTBOJRWC3TE localhost:hunter2`) {
		name := "h/s/" + key + "/mcp"
		if got := Hide(name); got != "h/s/"+markOf(name)+"/mcp" {
			t.Errorf("%s became %s", name, got)
		}
	}
}

// TestTheRuleNeverChanges guards every stored name, since a server whose name moves starts again from first sight.
func TestTheRuleNeverChanges(t *testing.T) {
	const alphabet = "aaeeiioonnrrssttabcdefghijklmnopqrstuvwxyzAEMST0123-_."
	random := rand.NewPCG(1, 2)
	sum := sha256.New()
	fmt.Fprint(sum, trigrams, Hide("h/839201748392"))
	for range 50_000 {
		segment := make([]byte, 1+random.Uint64()%14)
		for i := range segment {
			segment[i] = alphabet[random.Uint64()%uint64(len(alphabet))]
		}
		fmt.Fprint(sum, isKey(string(segment)))
	}
	if got := fmt.Sprintf("%.8x", sum.Sum(nil)); got != "240778ff5cc8e2e1" {
		t.Errorf("the rule's digest is %s", got)
	}
}

func TestGuess(t *testing.T) {
	const name = "h.example/u/12345678/s/Zm9v+YmFy/cXV4Zm9v/mcp"
	for glob, want := range map[string]bool{
		name:                                true,
		"*/12345678/*/Zm9v+YmFy/cXV4Zm9v*":  true,
		"*/87654321/s/Zm9v+YmFy/cXV4Zm9v/*": false,
		"h.example/u/12345678/*":            false,
	} {
		if former, _ := Guess(Hide(name), glob); (former == name) != want {
			t.Errorf("%s gives %q", glob, former)
		}
	}
}

func FuzzHide(f *testing.F) {
	f.Add("h/s/12345678/mcp", "*/12345678/*")
	f.Add("h/"+strings.Repeat("a/1234/", 40), "")
	f.Add("h/2025-03-26/@/ab…12/~", "?")
	secret := regexp.MustCompile(`/\d{5,}(/|$)`)
	f.Fuzz(func(t *testing.T, name, glob string) {
		hidden := Hide(name)
		if Hide(hidden) != hidden || HoldsKey(name) && !HasMark(hidden) || !HasMark(name) && secret.MatchString(hidden) {
			t.Errorf("%q became %q", name, hidden)
		}
		Guess(hidden, glob)
		IsURL(name)
	})
}
