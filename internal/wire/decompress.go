package wire

import (
	"bufio"
	"io"

	"mcptap/internal/capture"
)

// Decompress gives use a body without its content encoding, for a proxy that must pass on the very text that it judged.
// It takes one encoding at most, so that no work is done that use does not see.
func Decompress(body io.Reader, encoding string, use func(io.Reader) error) error {
	codings, err := parseCodings(encoding)
	switch {
	case err != nil || len(codings) > 1:
		return errLayers
	case len(codings) == 0:
		return use(body)
	}
	f := &inflater{body: &Body{memory: NewMemory(capture.NewBudget(2 * maxWindow))}}
	text, recycle, err := codings[0](f, bufio.NewReader(body))
	if err != nil {
		return err
	}
	if recycle != nil {
		defer recycle()
	}
	return use(text)
}
