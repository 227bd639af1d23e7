package sinks

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"mcptap/internal/secret"
)

const (
	// DialTimeout bounds the making of a connection.
	DialTimeout = 5 * time.Second
	// RequestTimeout bounds one request and its reply.
	RequestTimeout = 30 * time.Second

	maxExcerpt = 300
	// maxScrubbed is far above maxExcerpt, since an excerpt grows shorter by each long secret in it.
	maxScrubbed = 16 << 10
)

// HTTP describes a service with one or more equivalent base URLs.
type HTTP struct {
	URLs  []*url.URL
	Proxy secret.URL
	TLS   TLS
	// Scheme and Credential make the Authorization header. Without them, a URL's user and password do.
	Scheme, Credential string
}

// Endpoint talks to one of a service's URLs at a time, and keeps credentials out of its errors.
type Endpoint struct {
	service  HTTP
	current  int
	scrubber secret.Scrubber
	client   http.Client
	zipper   *gzip.Writer
}

// ParseURLs checks the values of the setting named key. Its errors do not repeat them, since they may hold a password.
func ParseURLs(key string, values []secret.URL) ([]*url.URL, error) {
	urls := make([]*url.URL, len(values))
	for i, value := range values {
		u, err := url.Parse(strings.TrimSpace(value.Reveal()))
		if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, fmt.Errorf("--%s must look like https://HOST:PORT", key)
		}
		u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
		urls[i] = u
	}
	return urls, nil
}

// BasicCredential is the credential of the Basic scheme.
func BasicCredential(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// NewEndpoint does not connect. It starts at a random URL, which spreads a fleet over all of them.
func NewEndpoint(service HTTP) (*Endpoint, error) {
	transport, err := service.transport()
	if err != nil {
		return nil, err
	}
	// Load balancers use cookies to bring a question about an acknowledgement to the indexer that knows.
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	return &Endpoint{
		service:  service,
		current:  rand.IntN(len(service.URLs)),
		scrubber: NewScrubber(transport, secret.Text(service.Credential), service.URLs...),
		client: http.Client{
			Transport: transport, Jar: jar, Timeout: RequestTimeout,
			// A redirect would carry the credential and the events to a place that nobody configured.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

func (h HTTP) transport() (*http.Transport, error) {
	plain := slices.ContainsFunc(h.URLs, func(u *url.URL) bool { return u.Scheme == "http" })
	if plain && len(h.TLS.Fingerprints) > 0 {
		return nil, fmt.Errorf("--%s-fingerprint needs an https:// URL", h.TLS.Prefix)
	}
	tlsConfig, err := h.TLS.Load()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: DialTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 2 * DialTimeout,
		// A busy Splunk closes idle connections after 12 seconds.
		IdleConnTimeout: 10 * time.Second,
	}
	if h.Proxy != "" {
		proxy, err := url.Parse(h.Proxy.Reveal())
		if err != nil || proxy.Host == "" {
			return nil, fmt.Errorf("--%s-proxy must look like http://HOST:PORT", h.TLS.Prefix)
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	return transport, nil
}

// Target lists the URLs without anything that may be a secret.
func (e *Endpoint) Target() string {
	names := make([]string, len(e.service.URLs))
	for i, u := range e.service.URLs {
		names[i] = public(u)
	}
	return strings.Join(names, ",")
}

func public(u *url.URL) string { return secret.URL(u.String()).String() }

func (e *Endpoint) host() string { return e.service.URLs[e.current].Host }

func (e *Endpoint) authorization() (scheme, credential string) {
	if user := e.service.URLs[e.current].User; user != nil && e.service.Credential == "" {
		password, _ := user.Password()
		return "Basic", BasicCredential(user.Username(), password)
	}
	return e.service.Scheme, e.service.Credential
}

// Perform sends a request whose path is relative to the current URL.
func (e *Endpoint) Perform(req *http.Request) (*http.Response, error) {
	base := e.service.URLs[e.current]
	req.URL = &url.URL{Scheme: base.Scheme, Host: base.Host, Path: base.Path + req.URL.Path,
		RawQuery: strings.Trim(base.RawQuery+"&"+req.URL.RawQuery, "&")}
	req.Host = base.Host
	req.Header.Set("User-Agent", "mcptap")
	if scheme, credential := e.authorization(); credential != "" {
		req.Header.Set("Authorization", scheme+" "+credential)
	}
	res, err := e.client.Do(req)
	if err != nil {
		return nil, e.explain(base, err)
	}
	res.Body = scrubbedBody{res.Body, e.scrubber}
	return res, nil
}

// explain classifies the error of a request that got no reply, and says what to check.
func (e *Endpoint) explain(base *url.URL, err error) error {
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%w: %s does not speak TLS; check the scheme and the port", ErrConfig, base.Host)
	}
	withURL, ok := errors.AsType[*url.Error](err)
	if !ok {
		return e.Scrub(err)
	}
	// The wrapper would show the whole URL.
	cause := e.Scrub(withURL.Err)
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return certificateFault(e.service.TLS.Prefix, cause, refused.UnverifiedCertificates[0])
	}
	fault := ConnectionFault(e.service.TLS.Prefix, cause)
	// Splunk hangs up on plain HTTP without a word, which cannot be told from a restart.
	if base.Scheme == "http" && !errors.Is(fault, ErrUnreachable) && !withURL.Timeout() {
		return fmt.Errorf("%w; if this port speaks TLS, the URL must start with https://", fault)
	}
	return fault
}

// Gzip compresses a request body into a buffer of its own, which net/http may still be reading after an early reply.
func (e *Endpoint) Gzip(body []byte) io.Reader {
	zipped := bytes.NewBuffer(make([]byte, 0, len(body)/8))
	if e.zipper == nil {
		e.zipper, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed)
	}
	e.zipper.Reset(zipped)
	// Writing to memory cannot fail.
	_, _ = e.zipper.Write(body)
	_ = e.zipper.Close()
	return zipped
}

// Close drops the connections.
func (e *Endpoint) Close() error {
	e.client.CloseIdleConnections()
	return nil
}

// Quote makes the service's words fit for a log: short, printable, and without a secret that they may echo.
func (e *Endpoint) Quote(text string) string {
	text = e.scrubber.Scrub(text[:min(len(text), maxScrubbed)])
	return strconv.Quote(text[:min(len(text), maxExcerpt)])
}

// Scrub makes an error fit for a log, where it may quote the service's reply.
func (e *Endpoint) Scrub(err error) error { return e.scrubber.Error(err) }
