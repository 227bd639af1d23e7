package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"mcptap/internal/secret"
	"mcptap/sinks"
)

// assumedLifetime is that of a token whose endpoint states none.
const assumedLifetime = 5 * time.Minute

// tokenEndpoint trades client credentials for tokens.
type tokenEndpoint struct {
	cfg    OAuth
	host   string
	client *http.Client
}

func newTokenEndpoint(cfg OAuth) (*tokenEndpoint, error) {
	urls, err := sinks.ParseURLs("kafka-oauth-token-url", []secret.URL{cfg.TokenURL})
	if err != nil {
		return nil, err
	}
	tlsConfig, err := sinks.TLS{Prefix: "kafka-oauth", CAFile: cfg.CAFile}.Load()
	if err != nil {
		return nil, err
	}
	e := &tokenEndpoint{cfg: cfg, host: urls[0].Host, client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true},
		// A redirect would carry the secret to a place that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	_, err = e.secret()
	return e, err
}

// secret reads the file each time, so that a judge outlasts a rotation.
func (e *tokenEndpoint) secret() (string, error) {
	clientSecret, err := sinks.Secret("kafka-oauth-client-secret", e.cfg.ClientSecret, e.cfg.ClientSecretFile)
	if err == nil && (clientSecret == "" || e.cfg.ClientID == "") {
		err = errors.New("--kafka-oauth-token-url needs --kafka-oauth-client-id, and MCPTAP_KAFKA_OAUTH_CLIENT_SECRET or --kafka-oauth-client-secret-file")
	}
	return clientSecret, err
}

// fetch tries the credentials in a Basic header and then in the form, since providers differ in which they take.
func (e *tokenEndpoint) fetch(ctx context.Context) (token string, lifetime time.Duration, err error) {
	clientSecret, err := e.secret()
	if err != nil {
		return "", 0, fmt.Errorf("%w: %w", sinks.ErrConfig, err)
	}
	grant := clientcredentials.Config{TokenURL: strings.TrimSpace(e.cfg.TokenURL.Reveal()), ClientID: e.cfg.ClientID, ClientSecret: clientSecret, Scopes: e.cfg.Scopes}
	issued, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, e.client))
	if err != nil {
		return "", 0, e.fault(err)
	}
	if issued.Expiry.IsZero() {
		return issued.AccessToken, assumedLifetime, nil
	}
	return issued.AccessToken, time.Until(issued.Expiry), nil
}

func (e *tokenEndpoint) fault(err error) error {
	what := "cannot get an OAuth token from " + e.host
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return issuerFault(what, err, "check --kafka-oauth-token-url and --kafka-oauth-ca-file")
	}
	// These are the codes of RFC 6749, section 5.2.
	standard := []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}
	var code string
	if slices.Contains(standard, refusal.ErrorCode) {
		code = refusal.ErrorCode
	}
	return statusFault(what, refusal.Response.StatusCode, code, "check --kafka-oauth-token-url, the client id and secret, and --kafka-oauth-scopes")
}
