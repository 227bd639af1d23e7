package baseline

import (
	"bytes"
	"errors"
)

// The errors of Split.
var (
	ErrTooMany  = errors.New("the listing has more definitions than the limit")
	ErrNotArray = errors.New("the listing is not a JSON array")
)

const jsonSpace = " \n\r\t"

// Split returns the elements of a listing's array as slices of items, for Parse, which checks each of them.
// With an error, it returns the elements that came before the fault or the limit.
func Split(items []byte, limit int) ([][]byte, error) {
	items = bytes.Trim(items, jsonSpace)
	if len(items) == 0 || items[0] != '[' {
		return nil, ErrNotArray
	}
	var elements [][]byte
	for start := 1; ; {
		end := start + elementLength(items[start:])
		element := bytes.Trim(items[start:end], jsonSpace)
		last := end == len(items)-1 && items[end] == ']'
		switch {
		case last && len(element) == 0 && len(elements) == 0:
			return nil, nil
		case end == len(items) || len(element) == 0 || !last && items[end] != ',':
			return elements, ErrNotArray
		case len(elements) == limit:
			return elements, ErrTooMany
		}
		elements, start = append(elements, element), end+1
		if last {
			return elements, nil
		}
	}
}

// elementLength returns the index of the first comma or closing bracket outside any value, else len(b).
func elementLength(b []byte) int {
	depth := 0
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			i = closingQuote(b, i)
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
	return len(b)
}

// closingQuote returns the index of the quote that ends the string opened at i, else len(b).
func closingQuote(b []byte, i int) int {
	for {
		n := bytes.IndexByte(b[i+1:], '"')
		if n < 0 {
			return len(b)
		}
		i += n + 1
		backslashes := 0
		for b[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}
