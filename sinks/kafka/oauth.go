package kafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"

	"mcptap/internal/secret"
	"mcptap/sinks"
)

// OAuth says where OAUTHBEARER gets its tokens: from a token URL, or from a file.
type OAuth struct {
	TokenURL         secret.URL  `key:"kafka-oauth-token-url" connection:"kafka" help:"OAuth endpoint that gives tokens for client credentials"`
	ClientID         string      `key:"kafka-oauth-client-id" connection:"kafka" help:"OAuth client id"`
	ClientSecret     secret.Text `key:"kafka-oauth-client-secret" connection:"kafka" help:"OAuth client secret"`
	ClientSecretFile string      `key:"kafka-oauth-client-secret-file" connection:"kafka" help:"File that holds the OAuth client secret"`
	Scopes           []string    `key:"kafka-oauth-scopes" connection:"kafka" help:"OAuth scopes to ask for"`
	CAFile           string      `key:"kafka-oauth-ca-file" connection:"kafka" help:"PEM file of the CA that signed the token endpoint's certificate"`
	TokenFile        string      `key:"kafka-oauth-token-file" connection:"kafka" help:"File that holds a token and is kept fresh, in place of a token URL"`
	Extensions       []string    `key:"kafka-oauth-extensions" connection:"kafka" help:"SASL extensions as NAME=VALUE, such as logicalCluster=lkc-abc123"`
}

func (o OAuth) isSet() bool {
	return o.TokenURL.Reveal()+o.ClientID+o.ClientSecret.Reveal()+o.ClientSecretFile+o.CAFile+o.TokenFile != "" || len(o.Scopes)+len(o.Extensions) > 0
}

func (o OAuth) mechanism() (sasl.Mechanism, error) {
	extensions, err := encodeExtensions(o.Extensions)
	if err != nil {
		return nil, err
	}
	tokens, err := o.tokenSource()
	if err != nil {
		return nil, err
	}
	return bearer{tokens: tokens, extensions: extensions}, nil
}

func (o OAuth) tokenSource() (tokenSource, error) {
	if (o.TokenURL == "") == (o.TokenFile == "") {
		return nil, errors.New("OAUTHBEARER needs either --kafka-oauth-token-url or --kafka-oauth-token-file")
	}
	if o.TokenFile != "" {
		file := tokenFile(o.TokenFile)
		_, err := file.read()
		return file, err
	}
	endpoint, err := newTokenEndpoint(o)
	if err != nil {
		return nil, err
	}
	return &tokenCache{fetch: endpoint.fetch}, nil
}

// separator ends each field of a client's first message, as RFC 7628 has it.
const separator = "\x01"

// extensionForm is what Kafka's brokers accept, less white space.
var extensionForm = regexp.MustCompile(`^[A-Za-z]+=[!-~]+$`)

func encodeExtensions(items []string) (string, error) {
	var pairs []string
	for _, item := range items {
		if len(pairs) > 0 && !strings.Contains(item, "=") {
			// The list was split at a comma inside a value, as between Confluent Cloud's identity pools.
			pairs[len(pairs)-1] += "," + item
		} else {
			pairs = append(pairs, item)
		}
	}
	var encoded strings.Builder
	for _, pair := range pairs {
		if !extensionForm.MatchString(pair) || strings.HasPrefix(pair, "auth=") {
			return "", errors.New("--kafka-oauth-extensions must be NAME=VALUE, where the name is letters and is not auth")
		}
		encoded.WriteString(pair + separator)
	}
	return encoded.String(), nil
}

// tokenSource is safe for concurrent use, and its errors hold no secret.
type tokenSource interface {
	// token returns the one to offer to a broker now.
	token(context.Context) (string, error)
	// accepted reports that a broker took a token.
	accepted(token string)
}

// tokenFile is read for each connection, since another program replaces it.
type tokenFile string

func (f tokenFile) read() (string, error) { return sinks.Secret("kafka-oauth-token", "", string(f)) }

func (f tokenFile) token(context.Context) (string, error) {
	token, err := f.read()
	if err != nil {
		return "", fmt.Errorf("%w: %w", sinks.ErrConfig, err)
	}
	return token, nil
}

func (tokenFile) accepted(string) {}

// bearer is the OAUTHBEARER mechanism.
type bearer struct {
	tokens     tokenSource
	extensions string
}

// Name implements sasl.Mechanism.
func (bearer) Name() string { return "OAUTHBEARER" }

// Start implements sasl.Mechanism.
func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := b.tokens.token(ctx)
	if err != nil {
		return nil, nil, err
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, nil, fmt.Errorf("%w: the OAuth token has a character that no bearer token may", sinks.ErrConfig)
	}
	first := "n,," + separator + "auth=Bearer " + token + separator + b.extensions + separator
	return &bearerLogin{tokens: b.tokens, token: token}, []byte(first), nil
}

// bearerLogin is one connection's authentication.
type bearerLogin struct {
	tokens  tokenSource
	token   string
	refused bool
}

// Next implements sasl.StateMachine. Any challenge is a refusal, which the broker completes once it is acknowledged.
func (l *bearerLogin) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	switch {
	case l.refused:
		return false, nil, kafkago.SASLAuthenticationFailed
	case len(challenge) > 0:
		l.refused = true
		return false, []byte(separator), nil
	}
	l.tokens.accepted(l.token)
	return true, nil, nil
}
