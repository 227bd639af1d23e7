package kafka

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

// withIssuer returns settings whose token endpoint is a handler, behind TLS.
func withIssuer(t *testing.T, handle http.HandlerFunc) Config {
	issuer := httptest.NewTLSServer(handle)
	t.Cleanup(issuer.Close)
	cfg := DefaultConfig()
	cfg.SASL = "OAUTHBEARER"
	cfg.OAuth = OAuth{
		TokenURL: secret.URL(issuer.URL + "/token/?key=" + canary), ClientID: "tap", ClientSecret: canary + "-secret",
		CAFile: writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))),
	}
	return cfg
}

func respond(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Location", "/"+canary)
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

const issued = `{"access_token":"` + canary + `.token","token_type":"Bearer","expires_in":3600}`

func TestClientCredentials(t *testing.T) {
	for place, credentials := range map[string]func(*http.Request) (string, string){
		"header": func(r *http.Request) (string, string) { id, secret, _ := r.BasicAuth(); return id, secret },
		"form":   func(r *http.Request) (string, string) { return r.FormValue("client_id"), r.FormValue("client_secret") },
	} {
		t.Run(place, func(t *testing.T) {
			var tokens atomic.Int32
			cfg := withIssuer(t, func(w http.ResponseWriter, r *http.Request) {
				id, secret := credentials(r)
				if got := fmt.Sprintln(r.URL.Path, id, secret, r.FormValue("grant_type"), r.FormValue("scope")); got != "/token/ tap CANARY-secret client_credentials a b\n" {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				tokens.Add(1)
				respond(http.StatusOK, issued)(w, r)
			})
			cfg.OAuth.Scopes = []string{"a", "b"}
			cfg.OAuth.Extensions = []string{"logicalCluster=lkc-1", "identityPoolId=pool-a", "pool-b"}
			var logins atomic.Int32
			startBroker(t, &cfg, "OAUTHBEARER", func(first []byte) bool {
				logins.Add(1)
				return string(first) == "n,,\x01auth=Bearer CANARY.token\x01logicalCluster=lkc-1\x01identityPoolId=pool-a,pool-b\x01\x01"
			})
			must.Succeed(t, sendOne(t, cfg))
			if tokens.Load() != 1 || logins.Load() < 2 {
				t.Errorf("%d tokens for %d connections", tokens.Load(), logins.Load())
			}
		})
	}
}

func TestOAuthFaultsHoldNoSecret(t *testing.T) {
	garbled := func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, echo("")+"\r\n\r\n")
		conn.Close()
	}
	for name, c := range map[string]struct {
		issuer http.HandlerFunc
		spoil  func(*OAuth)
		class  error
		says   string
	}{
		"a wrong secret":   {respond(401, `{"error":"invalid_client","error_description":"CANARY"}`), nil, sinks.ErrConfig, "HTTP 401 invalid_client"},
		"an odd code":      {respond(400, `{"error":"CANARY"}`), nil, sinks.ErrConfig, "HTTP 400"},
		"an outage":        {respond(503, canary), nil, nil, "busy"},
		"a redirect":       {respond(307, canary), nil, sinks.ErrConfig, "HTTP 307"},
		"no token":         {respond(200, `{"expires_in":"CANARY"}`), nil, sinks.ErrConfig, "--kafka-oauth-token-url"},
		"no HTTP":          {garbled, nil, sinks.ErrConfig, "--kafka-oauth-token-url"},
		"a separator":      {respond(200, `{"access_token":"CANARY\u0001a=b"}`), nil, sinks.ErrConfig, "character"},
		"a refused token":  {respond(200, issued), nil, sinks.ErrConfig, "issuer, audience"},
		"an unknown CA":    {respond(200, issued), func(o *OAuth) { o.CAFile = "" }, sinks.ErrConfig, "--kafka-oauth-ca-file"},
		"nobody listening": {nil, func(o *OAuth) { o.TokenURL = secret.URL("https://u:CANARY@" + sinktest.FreeAddress(t) + "/CANARY") }, sinks.ErrUnreachable, "OAuth token"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := withIssuer(t, c.issuer)
			if c.spoil != nil {
				c.spoil(&cfg.OAuth)
			}
			startBroker(t, &cfg, "OAUTHBEARER", func([]byte) bool { return false })
			expectFault(t, sendOne(t, cfg), c.class, c.says)
		})
	}
}

func TestOAuthSettings(t *testing.T) {
	file := writeFile(t, canary)
	for says, oauth := range map[string]OAuth{
		"either":         {},
		"needs either":   {TokenURL: "https://h", TokenFile: file},
		"must look like": {TokenURL: canary},
		"client-id":      {TokenURL: "https://h", ClientSecret: canary},
		"CLIENT_SECRET":  {TokenURL: "https://h", ClientID: "tap"},
		"token-file":     {TokenFile: file + ".absent"},
		"NAME=VALUE":     {TokenFile: file, Extensions: []string{canary}},
		"is not auth":    {TokenFile: file, Extensions: []string{"auth=" + canary}},
	} {
		_, _, err := Config{SASL: "oauthbearer", OAuth: oauth}.Security()
		expectFault(t, err, nil, says)
	}
	_, _, err := Config{OAuth: OAuth{TokenFile: file}}.Security()
	expectFault(t, err, nil, "--kafka-sasl oauthbearer")
}

func TestATokenFileIsReadForEachConnection(t *testing.T) {
	file := writeFile(t, "first\n")
	mechanism := must.Get(OAuth{TokenFile: file}.mechanism())
	must.Succeed(t, os.WriteFile(file, []byte("second\n"), 0o600))
	login, first, err := mechanism.Start(t.Context())
	if err != nil || string(first) != "n,,\x01auth=Bearer second\x01\x01" {
		t.Fatalf("sent %q, %v", first, err)
	}
	if done, response, _ := login.Next(t.Context(), []byte(canary)); done || string(response) != separator {
		t.Errorf("a refusal was answered with %q", response)
	}
	_, _, err = login.Next(t.Context(), nil)
	expectFault(t, err, kafkago.SASLAuthenticationFailed, "")
}

func TestTokenCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 2 * sinks.DialTimeout
		var fetches int
		var outage error
		cache := &tokenCache{fetch: func(context.Context) (string, time.Duration, error) {
			fetches++
			time.Sleep(delay)
			return fmt.Sprint(fetches), 100 * time.Minute, outage
		}}
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			if got, err := cache.token(t.Context()); got != want || (err == nil) == (want == "") {
				t.Fatalf("want the token %q, got %q and %v", want, got, err)
			}
		}
		var dials sync.WaitGroup
		for range 3 {
			dials.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), sinks.DialTimeout)
				defer cancel()
				_, err := cache.token(ctx)
				expectFault(t, err, nil, "in time")
			})
		}
		dials.Wait()
		expect(delay, "1")
		cache.accepted("1")
		expect(79*time.Minute, "1")
		cache.accepted("1")
		expect(time.Minute, "2")
		// No broker took that one.
		expect(acceptanceWait, "3")
		cache.accepted("3")

		outage = errors.New("down")
		expect(80*time.Minute, "3")
		expect(20*time.Minute, "")
		expect(failurePause/2, "")
		outage = nil
		expect(failurePause, "6")
	})
}
