package elastic

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"mcptap/internal/secret"
	"mcptap/sinks"
)

// Config says how to reach Elasticsearch.
type Config struct {
	URLs         []secret.URL `key:"elastic-url" connection:"elastic" help:"Elasticsearch URL; with several, the next takes over when one fails"`
	CloudID      string       `key:"elastic-cloud-id" connection:"elastic" help:"Elastic Cloud ID, in place of a URL"`
	APIKey       secret.Text  `key:"elastic-api-key" connection:"elastic" help:"Elasticsearch API key, encoded or as ID:KEY"`
	APIKeyFile   string       `key:"elastic-api-key-file" connection:"elastic" help:"File that holds the API key"`
	Username     string       `key:"elastic-username" connection:"elastic" help:"User for basic authentication"`
	Password     secret.Text  `key:"elastic-password" connection:"elastic" help:"Password for basic authentication"`
	PasswordFile string       `key:"elastic-password-file" connection:"elastic" help:"File that holds the password"`
	Namespace    string       `key:"elastic-namespace" help:"Data stream namespace of ECS events; dev servers go to dev"`
	CAFile       string       `key:"elastic-ca-file" connection:"elastic" help:"PEM file of the CA that signed Elasticsearch's certificate"`
	Fingerprints []string     `key:"elastic-fingerprint" connection:"elastic" help:"SHA-256 fingerprint of Elasticsearch's own certificate, to trust in place of a CA"`
	CertFile     string       `key:"elastic-cert-file" connection:"elastic" help:"PEM client certificate for Elasticsearch"`
	KeyFile      string       `key:"elastic-key-file" connection:"elastic" help:"PEM key of that certificate"`
	SkipVerify   bool         `key:"elastic-insecure-skip-verify" connection:"elastic" help:"Accept any certificate from Elasticsearch"`
	Proxy        secret.URL   `key:"elastic-proxy" connection:"elastic" help:"Proxy URL for Elasticsearch, in place of HTTPS_PROXY"`
}

// DefaultConfig has no URL, so the sink is off.
func DefaultConfig() Config { return Config{Namespace: "default"} }

// Enabled reports whether a cluster is named.
func (c Config) Enabled() bool { return len(c.URLs) > 0 || c.CloudID != "" }

// Files lists the files that New reads, some of them unset.
func (c Config) Files() []string {
	return []string{c.APIKeyFile, c.PasswordFile, c.CAFile, c.CertFile, c.KeyFile}
}

var namespace = regexp.MustCompile(`^[a-z0-9_]+$`)

func (c Config) service() (sinks.HTTP, error) {
	service := sinks.HTTP{Proxy: c.Proxy, TLS: sinks.TLS{
		Prefix: "elastic", CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
		SkipVerify: c.SkipVerify, Fingerprints: c.Fingerprints,
	}}
	if !namespace.MatchString(c.Namespace) {
		return service, fmt.Errorf("--elastic-namespace is %q, and must be lower-case letters, digits and '_'", c.Namespace)
	}
	addresses, err := c.addresses()
	if err != nil {
		return service, err
	}
	if service.URLs, err = sinks.ParseURLs("elastic-url", addresses); err != nil {
		return service, err
	}
	service.Scheme, service.Credential, err = c.authorization()
	return service, err
}

// addresses reads a Cloud ID, which is NAME:base64(DOMAIN[:PORT]$CLUSTER[:PORT]$KIBANA).
func (c Config) addresses() ([]secret.URL, error) {
	if (len(c.URLs) > 0) == (c.CloudID != "") {
		return nil, errors.New("give one of --elastic-url and --elastic-cloud-id")
	}
	if c.CloudID == "" {
		return c.URLs, nil
	}
	decoded, err := base64.StdEncoding.DecodeString(c.CloudID[strings.LastIndexByte(c.CloudID, ':')+1:])
	parts := strings.Split(string(decoded), "$")
	if err != nil || len(parts) < 2 {
		return nil, errors.New("--elastic-cloud-id is not a Cloud ID: copy it whole from the deployment's page")
	}
	domain, domainPort, _ := strings.Cut(parts[0], ":")
	cluster, clusterPort, _ := strings.Cut(parts[1], ":")
	host := net.JoinHostPort(cluster+"."+domain, cmp.Or(clusterPort, domainPort, "443"))
	return []secret.URL{secret.URL("https://" + host)}, nil
}

func (c Config) authorization() (scheme, credential string, err error) {
	key, keyErr := sinks.Secret("elastic-api-key", c.APIKey, c.APIKeyFile)
	password, passwordErr := sinks.Secret("elastic-password", c.Password, c.PasswordFile)
	switch {
	case keyErr != nil || passwordErr != nil:
		return "", "", errors.Join(keyErr, passwordErr)
	case strings.Contains(key, ":"):
		return "ApiKey", base64.StdEncoding.EncodeToString([]byte(key)), nil
	case key != "":
		return "ApiKey", key, nil
	case (c.Username == "") != (password == ""):
		return "", "", errors.New("--elastic-username goes with MCPTAP_ELASTIC_PASSWORD or --elastic-password-file")
	case password != "":
		return "Basic", sinks.BasicCredential(c.Username, password), nil
	}
	return "", "", nil
}
