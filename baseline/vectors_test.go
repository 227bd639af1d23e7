package baseline

import (
	"os"
	"strings"
	"testing"
)

func TestDocumentedVectors(t *testing.T) {
	page, err := os.ReadFile("../docs/hashes.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(page), "```text")[1:]
	if len(blocks) == 0 {
		t.Fatal("the page has no vectors")
	}
	for _, block := range blocks {
		block, _, _ = strings.Cut(block, "```")
		v := map[string]string{}
		for line := range strings.Lines(block) {
			key, value, _ := strings.Cut(line, " ")
			v[key] = strings.TrimSpace(value)
		}
		got := Parse(Kind(v["kind"]), []byte(v["sent"]))
		want := Definition{Kind: got.Kind, Name: got.Name, Text: v["canonical"], Pin: v["tool_sha256"], DescHash: v["tool_desc_sha256"], Schema: v["schema_sha256"]}
		if got != want {
			t.Errorf("%s\n got %+v\nwant %+v", v["sent"], got, want)
		}
	}
}
