package baseline

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/baseline/plain"
)

var numberSyntax = regexp.MustCompile(`^(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|NaN|-?Infinity)$`)

// quoted reads a string and returns its canonical literal. Most strings are sent in that form already.
func (c *canonicalizer) quoted() (string, bool) {
	if c.peek() != '"' {
		return "", false
	}
	src, canonical := c.src, true
	for i := c.pos + 1; i < len(src); {
		for i+8 <= len(src) && plain.Word(src[i:i+8]) {
			i += 8
		}
		for i < len(src)-1 && plain.Byte(src[i]) {
			i++
		}
		switch {
		case i == len(src):
		case src[i] == '"':
			literal, ok := src[c.pos:i+1], true
			if !canonical {
				literal, ok = c.requote(literal)
			}
			c.pos, c.out = i+1, append(c.out, literal...)
			return literal, ok
		case src[i] == '\\' && i+1 < len(src):
			canonical = canonical && strings.IndexByte(`n"\trbf`, src[i+1]) >= 0
			i += 2
		default:
			_, size := utf8.DecodeRuneInString(src[i:])
			canonical = canonical && size > 1
			i += size
		}
	}
	return "", false
}

// requote returns the canonical form of a string literal, with U+FFFD for whatever is not Unicode.
func (c *canonicalizer) requote(literal string) (string, bool) {
	text, err := jsontext.AppendUnquote(nil, literal)
	if err != nil {
		var repaired string
		if json.Unmarshal([]byte(literal), &repaired) != nil {
			return "", false
		}
		c.flag(invalidText)
		return quote(repaired), true
	}
	return quote(string(text)), true
}

// literal reads a number, true, false or null. A number that no double holds becomes null, as JavaScript writes it.
func (c *canonicalizer) literal() bool {
	start, digits := c.pos, true
	for ; c.pos < len(c.src); c.pos++ {
		b := c.src[c.pos]
		if b <= ' ' || b == ',' || b == '}' || b == ']' {
			break
		}
		digits = digits && b-'0' <= 9
	}
	word := c.src[start:c.pos]
	smallInteger := digits && len(word) > 0 && len(word) <= 15 && word[0] != '0'
	if smallInteger || word == "0" || word == "true" || word == "false" || word == "null" {
		c.out = append(c.out, word...)
		return true
	}
	if !numberSyntax.MatchString(word) {
		return false
	}
	switch f, _ := strconv.ParseFloat(word, 64); { // Out of range gives an infinity.
	case math.IsNaN(f) || math.IsInf(f, 0):
		c.flag(notFinite)
		c.out = append(c.out, "null"...)
	case f == 0:
		c.out = append(c.out, '0')
	default:
		c.out = append(c.out, jsontext.Float(f).String()...)
	}
	return true
}

// quote returns the canonical literal of a string, with U+FFFD for invalid bytes.
func quote(s string) string {
	literal, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+len(s)/8+2), s) // The error only reports that replacement.
	return string(literal)
}

// unquote returns the text of a canonical literal.
func unquote(literal string) string {
	if strings.IndexByte(literal, '\\') < 0 {
		return literal[1 : len(literal)-1]
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(literal)), literal) // A canonical literal is valid.
	return string(text)
}
