// Package report writes the state of review as one HTML page that needs no script and no network.
package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"mcptap/baseline/diff"
	"mcptap/baseline/review"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style string
)

// Write writes the queue, its diffs and a timeline for each server.
func Write(w io.Writer, b *review.Baseline) error {
	p, err := newPage(b)
	if err != nil {
		return err
	}
	// A browser hashes the sheet with line feeds alone, whatever a checkout made of them.
	sheet := strings.ReplaceAll(style, "\r", "")
	digest := sha256.Sum256([]byte(sheet))
	t, err := template.New("page").Funcs(template.FuncMap{
		"style":     func() template.CSS { return template.CSS(sheet) },
		"styleHash": func() string { return base64.StdEncoding.EncodeToString(digest[:]) },
		"text":      text,
		"short":     review.Short,
		"number":    func(n int) string { return humanize.Comma(int64(n)) },
		"stamp":     func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"age":       func(t time.Time) string { return humanize.RelTime(t, b.Now, "ago", "from now") },
	}).Parse(layout)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	return cmp.Or(t.Execute(out, p), out.Flush())
}

// text makes a line from the wire visible and short; the template then escapes its markup.
func text(s string) string { return clip(diff.Visible(s), maxLine) }

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + " … (cut short)"
}
