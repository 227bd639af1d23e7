package splunk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/secret"
	"mcptap/sinks"
)

// maxReply is above the 50 MB at which Splunk cuts a KV query short.
const maxReply = 64 << 20

// Config says how to reach Splunk's REST API.
type Config struct {
	URL          secret.URL  `key:"splunk-url" help:"Splunk's REST API, such as https://splunk.example.com:8089, for the baseline in its KV store"`
	Token        secret.Text `key:"splunk-token" help:"Splunk authentication token"`
	TokenFile    string      `key:"splunk-token-file" help:"File that holds the Splunk authentication token"`
	CAFile       string      `key:"splunk-ca-file" help:"PEM file of the CA that signed the REST API's certificate"`
	Fingerprints []string    `key:"splunk-fingerprint" help:"SHA-256 fingerprint of the REST API's certificate, to trust in place of a CA"`
	SkipVerify   bool        `key:"splunk-insecure-skip-verify" help:"Accept any certificate from the REST API"`
}

// DefaultConfig has no URL, so nothing is followed.
func DefaultConfig() Config { return Config{} }

// Client talks to the app on one search head, and is not safe for concurrent use.
type Client struct {
	cfg      Config
	endpoint *sinks.Endpoint
	// clock is Splunk's time at its last reply.
	clock time.Time
}

// NewClient checks the settings and does not connect.
func NewClient(cfg Config) (*Client, error) {
	c := &Client{cfg: cfg}
	return c, c.load()
}

// load reads the token and the CA, as it does again after a failure, since they may have been rotated.
func (c *Client) load() error {
	urls, err := sinks.ParseURLs("splunk-url", []secret.URL{c.cfg.URL})
	if err != nil {
		return err
	}
	token, err := sinks.Secret("splunk-token", c.cfg.Token, c.cfg.TokenFile)
	if err != nil {
		return err
	}
	if token == "" {
		return errors.New("--splunk-url needs an authentication token in MCPTAP_SPLUNK_TOKEN or --splunk-token-file")
	}
	c.endpoint, err = sinks.NewEndpoint(sinks.HTTP{
		URLs: urls, Scheme: "Bearer", Credential: strings.TrimPrefix(token, "Bearer "),
		TLS: sinks.TLS{Prefix: "splunk", CAFile: c.cfg.CAFile, SkipVerify: c.cfg.SkipVerify, Fingerprints: c.cfg.Fingerprints},
	})
	return err
}

func (c *Client) get(ctx context.Context, path string, query url.Values, reply any) error {
	return c.call(ctx, http.MethodGet, path, query, "", nil, reply)
}

func (c *Client) postForm(ctx context.Context, path string, form url.Values, reply any) error {
	return c.call(ctx, http.MethodPost, path, url.Values{}, "application/x-www-form-urlencoded", []byte(form.Encode()), reply)
}

// call makes a request in the app's namespace and decodes its JSON reply.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, contentType string, body []byte, reply any) (err error) {
	if c.endpoint == nil {
		if err := c.load(); err != nil {
			return err
		}
	}
	defer func() {
		if err != nil {
			err, c.endpoint = errors.Join(err, c.endpoint.Close()), nil
		}
	}()
	query.Set("output_mode", "json")
	req, err := http.NewRequestWithContext(ctx, method, "/servicesNS/nobody/"+appID+"/"+path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	res, err := c.endpoint.Perform(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	data, err := io.ReadAll(io.LimitReader(res.Body, maxReply))
	if err != nil {
		return fmt.Errorf("the reply to %s was cut short: %w", path, err)
	}
	if res.StatusCode/100 != 2 {
		return c.fault(sinks.Reply{Status: res.StatusCode, Header: res.Header, Body: data})
	}
	if c.clock, err = http.ParseTime(res.Header.Get("Date")); err == nil {
		err = json.Unmarshal(data, reply, jsontext.AllowInvalidUTF8(true))
	}
	if err != nil {
		return fmt.Errorf("the reply to %s is not from Splunk's REST API, which is usually on port 8089: %w", path, c.endpoint.Scrub(err))
	}
	return nil
}

// errBadRequest is Splunk's answer to a search that it cannot parse.
var errBadRequest = errors.New("refused")

func (c *Client) fault(r sinks.Reply) error {
	var reply struct {
		Messages []struct {
			Text string `json:"text"`
		} `json:"messages"`
	}
	var message string
	if json.Unmarshal(r.Body, &reply) == nil && len(reply.Messages) > 0 {
		message = reply.Messages[0].Text
	}
	fix := "check that --splunk-url is the REST API, usually on port 8089, and that the app " + appID + " is installed"
	switch r.Status {
	case http.StatusBadRequest:
		if message != "" {
			return fmt.Errorf("%w: %s", errBadRequest, c.endpoint.Quote(message))
		}
	case http.StatusUnauthorized:
		fix = "check MCPTAP_SPLUNK_TOKEN, which is a user's authentication token and not an HEC token"
	case http.StatusForbidden:
		fix = "writing the baseline takes the role mcptap_approver"
	}
	return c.endpoint.Fault(r, message, fix)
}
