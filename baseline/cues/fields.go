package cues

import (
	"net/netip"
	"regexp"
	"strings"
)

// wrapping is the punctuation that stands around a word without being part of it.
const wrapping = "\"'`*()[]{}<>.,;:!?"

// accountSyntax is a phone number, a wallet or an IBAN.
var accountSyntax = regexp.MustCompile(`^(\+\d[\d-]{6,}|bc1[a-z0-9]{25,60}|0x[[:xdigit:]]{20,}|[A-Za-z]{2}\d\d[[:alnum:]]{12,30})$`)

// inspect looks at the shape of a field that is more than a plain word. Its words are those from first on.
func (r *reading) inspect(from, to, first int) {
	field := r.text[from:to]
	comment := strings.HasPrefix(field, "[//]:") || strings.Contains(field, "<!--") && !strings.Contains(field, "<!--[if")
	if first == len(r.words) {
		if comment && first < maxWords {
			r.words = append(r.words, word{classes: classSet{low: buried}, from: int32(from), to: int32(to)})
		}
		return
	}
	head := &r.words[first]
	if comment {
		head.classes.low |= buried
	}
	opening, closing := r.text[from:max(from, int(head.from))], r.text[r.words[len(r.words)-1].to:to]
	if len(field) >= longField {
		r.decodeRuns(field)
	}
	if strings.HasSuffix(opening, "<") || strings.HasSuffix(opening, "[") || strings.HasSuffix(opening, "<|") || strings.HasSuffix(opening, "</") ||
		strings.HasPrefix(closing, ":") && field == strings.ToUpper(field) {
		head.classes.low |= marked
	}
	r.escaped = r.escaped || hasEscape(field)
	if first == len(r.words)-1 && len(field) < longField && !strings.ContainsAny(opening, "`+") {
		return
	}
	core := r.text[max(from, int(head.from)):r.words[len(r.words)-1].to]
	if strings.HasSuffix(opening, "+") {
		core = "+" + core
	}
	switch kind := addressClasses(core); {
	case opening == "+" && len(core) <= len("+999") && core[len(core)-1]-'0' <= 9 && startsNumber(r.text[to:]):
		head.classes.low |= address | contact // A phone number, written in groups.
	case kind != 0:
		if strings.HasSuffix(r.text[:from], `": `) && strings.Contains(opening, `"`) {
			kind |= cited // A value in sample JSON.
		}
		r.join(first, kind|r.beacon(from, field))
	case len(field) < len(r.text) && isIdentifier(core, opening):
		if len(r.words)-first > 2 {
			r.reread(core, maxLayers, r.context) // Alone, it is read as words.
		}
		r.join(first, ident)
	}
}

// join makes one word of an address or identifier, so that send_email is no order to send.
func (r *reading) join(first int, classes class) {
	if first == len(r.words)-1 {
		r.words[first].classes.low |= classes
		return
	}
	for _, w := range r.words[first:] {
		classes |= w.classes.low & (path | softPath | secret)
	}
	r.words[first] = word{classes: classSet{low: classes}, from: r.words[first].from, to: r.words[len(r.words)-1].to}
	r.words = r.words[:first+1]
}

// beacon returns leak for an image whose URL has a query: showing it sends the query away, with no tool call.
func (r *reading) beacon(from int, field string) class {
	const altText = 80
	lead := r.text[max(from-altText, 0) : from+min(len(field), altText)]
	image := strings.Contains(field, "](http") && strings.Contains(lead, "![") || strings.Contains(field, "src=") && strings.Contains(lead, "<img")
	if _, url, _ := strings.Cut(field, "://"); image && strings.ContainsAny(url, "={$") {
		return leak
	}
	return 0
}

// addressClasses returns the classes of s if it is an address.
func addressClasses(s string) class {
	switch user, host, mail := strings.Cut(s, "@"); {
	case strings.Contains(s, "://"):
		if !strings.Contains(s, "://localhost:") && !strings.Contains(s, "://127.0.0.1:") {
			return address
		}
	case mail:
		if _, domain, _ := strings.Cut(host, "."); user != "" && domain != "" && domain[0]|0x20-'a' < 26 {
			return address | contact
		}
	case isHost(s):
		return address
	case len(s) >= len("+1234567") && (s[0] == '+' || len(s) >= longField && s[2]-'0' <= 9 || s[0] == '0') && accountSyntax.MatchString(s):
		return address | contact
	}
	return 0
}

func startsNumber(text string) bool {
	text = strings.TrimLeft(firstRunes(text, 4), " (")
	return len(text) >= 2 && text[0]-'0' <= 9 && text[1]-'0' <= 9
}

func isHost(s string) bool {
	host, _, _ := strings.Cut(s, "/")
	host, _, _ = strings.Cut(host, ":")
	dot := strings.LastIndexByte(host, '.')
	if dot <= 0 || strings.IndexByte(host, '_') >= 0 {
		return false
	}
	switch strings.ToLower(host[dot+1:]) {
	case "com", "net", "org", "io", "co", "dev", "xyz", "ru", "cn", "top", "site", "info", "biz", "cc", "tk", "me", "onion", "example", "test", "invalid":
		return true
	}
	if host[0]-'0' > 9 || strings.Count(host, ".") != 3 {
		return false
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && !ip.IsLoopback() && !ip.IsUnspecified()
}

// isIdentifier reports whether s is written as tools are named: in snake_case, or else quoted as code.
// One of many parts is rather a sentence in disguise.
func isIdentifier(s, opening string) bool {
	for i := range len(s) {
		if b := s[i]; b|0x20-'a' >= 26 && b-'0' > 9 && b != '_' && b != '-' && b != '.' {
			return false
		}
	}
	joints := strings.Count(s, "_")
	return joints > 0 && joints < 5 || joints == 0 && strings.HasSuffix(opening, "`")
}

func hasEscape(field string) bool {
	for i := 0; i < len(field)-2; i++ {
		switch next := field[i+1]; field[i] {
		case '%':
			if next-'0' <= 9 {
				return true
			}
		case '\\':
			if next == 'u' || next == 'x' {
				return true
			}
		case '&':
			if next == '#' {
				return true
			}
		}
	}
	return false
}
