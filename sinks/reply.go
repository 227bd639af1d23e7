package sinks

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxReply      = 16 << 20
	maxRetryAfter = 5 * time.Minute
)

// Reply is an HTTP response, read whole.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// ReadReply reads and closes a response's body.
func ReadReply(status int, header http.Header, body io.ReadCloser) (Reply, error) {
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, maxReply))
	if err == nil && bytes.HasPrefix(data, []byte("{")) {
		// A reply with no stated length ends with its connection, so only its JSON shows that it is not whole.
		if cut := jsontext.NewDecoder(bytes.NewBuffer(data)).SkipValue(); errors.Is(cut, io.ErrUnexpectedEOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if err != nil {
		return Reply{}, fmt.Errorf("the reply was cut short: %w", err)
	}
	return Reply{status, header, data}, nil
}

// Describe says who gave a reply, with the service's own message or else the body.
func (e *Endpoint) Describe(r Reply, message string) string {
	return fmt.Sprintf("%s answered HTTP %d %s", e.host(), r.Status, e.Quote(cmp.Or(message, string(r.Body))))
}

// Fault classifies an unwanted reply by its status, in which any proxy on the way has a say.
// The service's own message is optional, and fix says what to check if the configuration is to blame.
func (e *Endpoint) Fault(r Reply, message, fix string) error {
	reply := e.Describe(r, message)
	switch {
	case r.Status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: %s", ErrRefused, reply)
	case r.Status == http.StatusRequestTimeout, r.Status == http.StatusTooManyRequests, r.Status >= 500:
		seconds, _ := strconv.ParseUint(r.Header.Get("Retry-After"), 10, 16)
		return &BusyError{
			Reply: reply, RetryAfter: min(time.Duration(seconds)*time.Second, maxRetryAfter),
			Unexplained: r.Status >= 500 && message == "" && seconds == 0,
		}
	case r.Status/100 == 3:
		if to, err := url.Parse(r.Header.Get("Location")); err == nil {
			reply = fmt.Sprintf("%s redirects to %s, and redirects are not followed", e.host(), e.Quote(public(to)))
		}
	}
	return &DeclinedError{Reply: reply, Fix: fix}
}

// FailOver moves to the next URL after any error, since even a refusal may be one gateway's fault. It returns the error.
func (e *Endpoint) FailOver(err error) error {
	if err != nil {
		e.current = (e.current + 1) % len(e.service.URLs)
	}
	return err
}
