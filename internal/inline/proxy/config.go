package proxy

import (
	"errors"
	"net/url"

	"mcptap/internal/secret"
)

// Config says where a proxy listens, and which server it stands for.
type Config struct {
	Listen         string     `key:"listen" help:"Address for clients; :PORT means every interface"`
	Upstream       secret.URL `key:"upstream" help:"URL of the MCP server"`
	AllowedHosts   []string   `key:"allowed-hosts" help:"Host names by which clients may reach the proxy, besides localhost and addresses"`
	AllowedOrigins []string   `key:"allowed-origins" help:"Origins of the web pages that may use the proxy, such as https://app.example.com"`
	CertFile       string     `key:"tls-cert-file" help:"PEM certificate, to serve TLS"`
	KeyFile        string     `key:"tls-key-file" help:"PEM key of that certificate"`

	UpstreamH2C      bool   `key:"upstream-h2c" help:"Speak HTTP/2 without TLS to an http:// upstream"`
	UpstreamCAFile   string `key:"upstream-ca-file" help:"PEM issuers to trust for the upstream, in place of the system's"`
	UpstreamCertFile string `key:"upstream-cert-file" help:"PEM client certificate for the upstream"`
	UpstreamKeyFile  string `key:"upstream-key-file" help:"PEM key of that certificate"`
}

// DefaultConfig listens on loopback.
func DefaultConfig() Config { return Config{Listen: "127.0.0.1:9628"} }

// upstream never quotes the URL, whose query may be a key.
func (c *Config) upstream() (*url.URL, error) {
	u, err := url.Parse(c.Upstream.Reveal())
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("give --upstream, an http:// or https:// URL such as https://mcp.example.com/mcp")
	case u.User != nil:
		return nil, errors.New("--upstream must not hold a user or a password; the client's Authorization is passed on")
	case c.UpstreamH2C && u.Scheme == "https":
		return nil, errors.New("--upstream-h2c is for an http:// upstream; over TLS, HTTP/2 is negotiated")
	}
	return u, nil
}
