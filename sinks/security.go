package sinks

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"mcptap/internal/secret"
)

// Secret returns the value of the setting named key, or the content of its -file twin, which wins.
func Secret(key string, given secret.Text, path string) (string, error) {
	value := given.Reveal()
	if path != "" {
		data, err := readText(path)
		if err != nil {
			return "", fmt.Errorf("--%s-file: %w", key, err)
		}
		value = string(data)
		if strings.TrimSpace(value) == "" {
			return "", fmt.Errorf("--%s-file: %s is empty", key, path)
		}
	}
	value = strings.TrimSpace(value)
	if strings.ContainsAny(value, "\r\n\x00") {
		return "", fmt.Errorf("%s must be one line of text", key)
	}
	return value, nil
}

func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && !filepath.IsAbs(path) {
		// The token or the key itself may have been given in the place of its file.
		failed.Path = secret.Argument(path).String()
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	const limit = 16 << 20
	return io.ReadAll(transform.NewReader(io.LimitReader(f, limit), unicode.BOMOverride(transform.Nop)))
}

// TLS names the PEM files of a connection. Prefix starts the names of their settings, for errors.
type TLS struct {
	Prefix                    string
	CAFile, CertFile, KeyFile string
	SkipVerify                bool
	// Fingerprints, as they were pasted, are those of the only certificates to accept.
	Fingerprints []string
}

// Load reads the files.
func (t TLS) Load() (*tls.Config, error) {
	cfg := &tls.Config{InsecureSkipVerify: t.SkipVerify}
	if len(t.Fingerprints) > 0 {
		pinned, err := parseFingerprints(t.Fingerprints)
		if err != nil {
			return nil, fmt.Errorf("--%s-fingerprint: %w", t.Prefix, err)
		}
		pin(cfg, pinned)
	}
	if t.CAFile != "" {
		pem, err := readText(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--%s-ca-file: %w", t.Prefix, err)
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--%s-ca-file: %s holds no PEM certificate", t.Prefix, t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return cfg, nil
	}
	if t.CertFile == "" || t.KeyFile == "" {
		return nil, fmt.Errorf("--%[1]s-cert-file and --%[1]s-key-file go together", t.Prefix)
	}
	cert, certErr := readText(t.CertFile)
	key, keyErr := readText(t.KeyFile)
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("--%[1]s-cert-file and --%[1]s-key-file: %w", t.Prefix, errors.Join(certErr, keyErr, err))
	}
	cfg.Certificates = []tls.Certificate{pair}
	return cfg, nil
}

// ConnectionFault classifies an error from below the protocol. prefix starts the names of the sink's settings.
func ConnectionFault(prefix string, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %w; give the issuer with --%s-ca-file, and use a name that is on the certificate", ErrConfig, err, prefix)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("%w: %w; this port does not speak TLS", ErrConfig, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		switch op.Op {
		case "dial", "proxyconnect":
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		case "remote error":
			return fmt.Errorf("%w: %w; check --%[3]s-cert-file and --%[3]s-key-file", ErrConfig, err, prefix)
		}
	}
	return err
}
