package sinks

import (
	"errors"
	"io"
	"net/http"
	"net/url"

	"mcptap/internal/secret"
)

// NewScrubber returns a scrubber of all that a transport sends to these URLs, the password of its proxy included.
func NewScrubber(transport *http.Transport, credential secret.Text, urls ...*url.URL) secret.Scrubber {
	var sent []secret.URL
	for _, u := range urls {
		sent = append(sent, secret.URL(u.String()))
		proxy, err := transport.Proxy(&http.Request{URL: u})
		if err == nil && proxy != nil {
			sent = append(sent, secret.URL(proxy.String()))
		}
	}
	return secret.NewScrubber(credential, sent...)
}

// scrubbedBody is a reply's body, whose errors can quote a malformed trailer.
type scrubbedBody struct {
	io.ReadCloser
	scrubber secret.Scrubber
}

func (b scrubbedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	return n, b.scrubber.Error(err)
}
