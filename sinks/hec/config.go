package hec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcptap/emitter"
	"mcptap/internal/secret"
	"mcptap/sinks"
)

const (
	defaultIndex = "mcp"
	// maxIndexes bounds the queues and connections, of which each index has its own.
	maxIndexes = 32
)

// Config says how to reach the HTTP Event Collector.
type Config struct {
	URLs         []secret.URL  `key:"hec-url" connection:"hec" help:"Splunk HEC URL; with several, the next takes over when one fails"`
	Token        secret.Text   `key:"hec-token" connection:"hec" help:"HEC token"`
	TokenFile    string        `key:"hec-token-file" connection:"hec" help:"File that holds the HEC token"`
	Index        string        `key:"hec-index" help:"Splunk index; empty for the token's default"`
	Indexes      []string      `key:"hec-environment-index" help:"ENVIRONMENT=INDEX; unless given, dev goes to the index plus _dev"`
	Ack          bool          `key:"hec-ack" help:"Keep events until the indexers acknowledge them"`
	AckTimeout   time.Duration `key:"hec-ack-timeout" help:"Send again what the indexers have not acknowledged in this time"`
	CAFile       string        `key:"hec-ca-file" connection:"hec" help:"PEM file of the CA that signed HEC's certificate"`
	Fingerprints []string      `key:"hec-fingerprint" connection:"hec" help:"SHA-256 fingerprint of HEC's certificate, to trust in place of a CA"`
	CertFile     string        `key:"hec-cert-file" connection:"hec" help:"PEM client certificate for HEC"`
	KeyFile      string        `key:"hec-key-file" connection:"hec" help:"PEM key of that certificate"`
	SkipVerify   bool          `key:"hec-insecure-skip-verify" connection:"hec" help:"Accept any certificate from HEC"`
	Proxy        secret.URL    `key:"hec-proxy" connection:"hec" help:"Proxy URL for HEC, in place of HTTPS_PROXY"`
}

// DefaultConfig has no URL, so the sink is off.
func DefaultConfig() Config {
	return Config{Index: defaultIndex, AckTimeout: 5 * time.Minute}
}

// Files lists the files that New reads, some of them unset.
func (c Config) Files() []string { return []string{c.TokenFile, c.CAFile, c.CertFile, c.KeyFile} }

func (c Config) tls() sinks.TLS {
	return sinks.TLS{
		Prefix: "hec", CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
		SkipVerify: c.SkipVerify, Fingerprints: c.Fingerprints,
	}
}

// Environments lists those that have an index of their own, and is empty for settings that New refuses.
func (c Config) Environments() []string {
	v, err := NewEnvelope(c)
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(v.byEnvironment))
}

// Envelope wraps events in HEC's metadata.
type Envelope struct {
	index         string
	byEnvironment map[string]string
}

// NewEnvelope uses only the configuration's indexes.
func NewEnvelope(cfg Config) (*Envelope, error) {
	if len(cfg.Indexes) > maxIndexes {
		return nil, fmt.Errorf("--hec-environment-index takes at most %d", maxIndexes)
	}
	v := &Envelope{cfg.Index, map[string]string{emitter.Dev: cmp.Or(cfg.Index, defaultIndex) + "_dev"}}
	for _, pair := range cfg.Indexes {
		environment, index, _ := strings.Cut(pair, "=")
		if environment, index = strings.TrimSpace(environment), strings.TrimSpace(index); environment == "" || index == "" {
			return nil, fmt.Errorf("--hec-environment-index: %q is not ENVIRONMENT=INDEX", pair)
		}
		// Rules give events their environment in lower case.
		v.byEnvironment[strings.ToLower(environment)] = index
	}
	return v, nil
}

func (v *Envelope) indexOf(e sinks.Event) string {
	return cmp.Or(v.byEnvironment[string(e.Environment())], v.index)
}

// Append is a sinks.Format.
func (v *Envelope) Append(b []byte, e sinks.Event) ([]byte, error) {
	at, err := e.Time()
	if err != nil {
		return b, fmt.Errorf("%w: %w", sinks.ErrRefused, err)
	}
	b = strconv.AppendFloat(append(b, `{"time":`...), float64(max(at.UnixMicro(), 0))/1e6, 'f', 6, 64)
	// Quoting fails only on invalid UTF-8, which it replaces.
	b, _ = jsontext.AppendQuote(append(b, `,"host":`...), e.Instance())
	b, _ = jsontext.AppendQuote(append(b, `,"source":"mcptap","sourcetype":`...), "mcp:"+e.Type())
	if index := v.indexOf(e); index != "" {
		b, _ = jsontext.AppendQuote(append(b, `,"index":`...), index)
	}
	return append(append(append(b, `,"event":`...), e...), '}'), nil
}
