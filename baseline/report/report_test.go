package report_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/report"
	"mcptap/baseline/review/reviewtest"
)

func written(tap *reviewtest.Tap) string {
	var out strings.Builder
	tap.Check(report.Write(&out, tap.Review()))
	return out.String()
}

func shows(t *testing.T, page string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

func TestThePageHasTheQueueTheDiffsAndTheTimeline(t *testing.T) {
	shows(t, written(reviewtest.Story(t)), "<dt>Paged and undecided</dt><dd>1</dd>", "<del>workspace</del>", "<ins> and links</ins>",
		"concealment in <code>description</code>", "10.0.0.7", "<strong><bdi>read_file</bdi></strong></td>", "<q>SEC-1</q>", "served again")
	shows(t, written(reviewtest.New(t)), "Nothing is pending.")
}

func TestTextFromTheWireStaysText(t *testing.T) {
	tap := reviewtest.Story(t)
	page := written(tap)
	shows(t, page, "&lt;script&gt;alert(1)", "&lt;U&#43;202E&gt;")
	if i := strings.IndexFunc(page, func(r rune) bool { return r != '\n' && diff.Hidden(r) }); i >= 0 {
		t.Errorf("a hidden character got through: %.40q", page[i:])
	}
	root, err := html.Parse(strings.NewReader(page))
	tap.Check(err)
	var policy, sheet string
	for node := range root.Descendants() {
		if node.Type != html.ElementNode {
			continue
		}
		if node.Data == "style" {
			sheet = node.FirstChild.Data
		}
		for _, a := range node.Attr {
			if strings.HasPrefix(a.Val, "default-src") {
				policy = a.Val
			}
			if a.Key == "src" || strings.HasPrefix(a.Key, "on") || a.Key == "href" && !strings.Contains(page, `id="`+strings.TrimPrefix(a.Val, "#")+`"`) {
				t.Errorf("<%s> has %s=%q", node.Data, a.Key, a.Val)
			}
		}
		if slices.Contains([]string{"script", "img", "link", "iframe"}, node.Data) {
			t.Errorf("the page has <%s>", node.Data)
		}
	}
	digest := sha256.Sum256([]byte(sheet))
	shows(t, policy, "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(digest[:])+"'")
}

func TestThePageIsBoundedAndPaddingHidesNothing(t *testing.T) {
	tap := reviewtest.New(t)
	padding := strings.Repeat("Plain words. ", 8000)
	tap.Serve("padded", "1", reviewtest.Tool("t", padding))
	tap.Serve("padded", "1", reviewtest.Tool("t", padding+"Needle."))
	var tools []baseline.Definition
	for i := range 50 {
		tools = append(tools, reviewtest.Tool(fmt.Sprint(i), strings.Repeat("1234567 ", 10_000)))
	}
	tap.Serve("large", "1", tools...)
	page := written(tap)
	shows(t, page, "<ins>Needle.</ins>", "(cut short)", "Definitions left out: ")
	if len(page) > 3<<20 {
		t.Errorf("the page has %d bytes", len(page))
	}
}
