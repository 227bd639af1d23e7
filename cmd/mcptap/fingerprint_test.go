package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"mcptap/internal/must"
)

// stockCertificate has a common name and no SAN, as Splunk's has.
func stockCertificate(t *testing.T) (cert tls.Certificate, fingerprint string) {
	public, private, err := ed25519.GenerateKey(nil)
	must.Succeed(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "SplunkServerDefaultCert"}}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))
	fingerprint = strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(der)), " ", ":")
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, fingerprint
}

func TestACertificateCanBePinned(t *testing.T) {
	t.Parallel()
	token := filepath.Join(t.TempDir(), "token")
	must.Succeed(t, os.WriteFile(token, []byte("any-token"), 0o600))
	cert, own := stockCertificate(t)
	copied, other := stockCertificate(t)
	cert.Certificate = append(cert.Certificate, copied.Certificate...)
	const reached = "past the handshake"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, reached, http.StatusUnauthorized)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	// Each run of demo waits for its sink to be mended, so the runs go side by side.
	var runs sync.WaitGroup
	defer runs.Wait()
	for prefix, command := range map[string][]string{
		"hec":     {"demo", "--hec-token-file", token},
		"splunk":  {"splunk", "check", "--splunk-token-file", token},
		"elastic": {"elastic", "setup"},
	} {
		flag := "--" + prefix + "-fingerprint"
		advice := own + ", pin that with " + flag
		for _, c := range []struct {
			flags []string
			want  string
		}{
			{nil, advice},
			{[]string{flag, "SHA256 Fingerprint=" + own}, reached},
			{[]string{flag, other, flag, strings.ToLower(own)}, reached},
			{[]string{flag, other}, advice},
			{[]string{flag, other, "--" + prefix + "-insecure-skip-verify"}, advice},
			{[]string{flag, own[:59]}, flag + ": expected the 64"},
			{[]string{flag, own, "--" + prefix + "-url", "http://" + server.Listener.Addr().String()}, flag + " needs an https://"},
		} {
			args := slices.Concat(command, []string{"--" + prefix + "-url", server.URL}, c.flags)
			runs.Go(func() {
				var stderr strings.Builder
				execute(t.Context(), newApp(nil, io.Discard, &stderr), args)
				if !strings.Contains(stderr.String(), c.want) {
					t.Errorf("%v: want %q in %s", args, c.want, &stderr)
				}
			})
		}
	}
}
