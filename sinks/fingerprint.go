package sinks

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// fingerprint is the SHA-256 digest of a certificate.
type fingerprint [sha256.Size]byte

func fingerprintOf(cert *x509.Certificate) fingerprint { return sha256.Sum256(cert.Raw) }

// String spells it as openssl x509 -fingerprint does.
func (f fingerprint) String() string {
	return strings.ReplaceAll(fmt.Sprintf("% X", f[:]), " ", ":")
}

// fingerprintLabel matches what openssl, keytool and browsers put before the digits.
var fingerprintLabel = regexp.MustCompile(`(?i)sha-?256|fingerprint`)

var errFingerprint = errors.New("expected the 64 hexadecimal digits of `openssl x509 -noout -fingerprint -sha256`")

// parseFingerprints reads fingerprints as they are pasted, so the space inside one may have split it over several items.
func parseFingerprints(items []string) ([]fingerprint, error) {
	text := fingerprintLabel.ReplaceAllString(strings.Join(items, " "), " ")
	var all []fingerprint
	var pending []byte
	for digits := range strings.FieldsFuncSeq(text, separatesDigits) {
		decoded, err := hex.DecodeString(digits)
		if err != nil {
			return nil, errFingerprint
		}
		pending = append(pending, decoded...)
		if len(pending) == sha256.Size {
			all = append(all, fingerprint(pending))
			pending = nil
		}
	}
	if len(pending) > 0 || len(all) == 0 {
		return nil, errFingerprint
	}
	return all, nil
}

// separatesDigits also accepts the invisible marks that come along from a dialogue box.
func separatesDigits(r rune) bool {
	return strings.ContainsRune(":=-", r) || unicode.IsSpace(r) || unicode.Is(unicode.Cf, r)
}

var errNotPinned = errors.New("it has none of the given fingerprints")

// pin makes the fingerprints the only test of a peer's certificate, in place of its issuer, its names and its dates.
func pin(cfg *tls.Config, pinned []fingerprint) {
	cfg.InsecureSkipVerify = true
	cfg.VerifyConnection = func(state tls.ConnectionState) error {
		// The peer has proved that it holds the key of the first certificate only, and anyone can send the others.
		if slices.Contains(pinned, fingerprintOf(state.PeerCertificates[0])) {
			return nil
		}
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: errNotPinned}
	}
}

// certificateFault is ConnectionFault for a connection that can be pinned, and shows the fingerprint that was presented.
func certificateFault(prefix string, err error, presented *x509.Certificate) error {
	advice := fmt.Sprintf("if the server's own certificate has the SHA-256 fingerprint %s, pin that with --%s-fingerprint",
		fingerprintOf(presented), prefix)
	if errors.Is(err, errNotPinned) {
		return fmt.Errorf("%w: %w; %s", ErrConfig, err, advice)
	}
	return fmt.Errorf("%w; or, %s", ConnectionFault(prefix, err), advice)
}
