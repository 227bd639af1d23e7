package services

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

// ClientSecret is that of every client of an Issuer.
const ClientSecret = "CANARY-client-secret"

// Issuer is an OAuth provider that signs a token for any client id, with its scope as the audience.
type Issuer struct {
	TokenURL string
	// Issued counts the tokens that the endpoint has given.
	Issued atomic.Int64

	key *rsa.PrivateKey
}

// StartIssuer gives tokens that last for lifetime.
func StartIssuer(t testing.TB, lifetime time.Duration) *Issuer {
	i := &Issuer{key: must.Get(rsa.GenerateKey(rand.Reader, 2048))}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		if secret != ClientSecret || r.FormValue("grant_type") != "client_credentials" {
			http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
			return
		}
		i.Issued.Add(1)
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, i.Token(id, r.FormValue("scope"), lifetime), lifetime.Seconds())
	}))
	t.Cleanup(server.Close)
	i.TokenURL = server.URL
	return i
}

// Token returns a signed JWT.
func (i *Issuer) Token(subject, audience string, lifetime time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	now := time.Now()
	claims := fmt.Appendf(nil, `{"iss":"test","sub":%q,"aud":%q,"iat":%d,"exp":%d}`, subject, audience, now.Unix(), now.Add(lifetime).Unix()+1)
	signed := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	return signed + "." + encode(must.Get(rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])))
}

// StartKafkaWithOAuth also returns the address of a listener that takes the issuer's tokens for the audience "kafka".
// The broker closes a connection whose token has expired, and lets anyone do anything to a topic without ACLs.
func StartKafkaWithOAuth(t testing.TB, issuer *Issuer) (*Kafka, string) {
	t.Helper()
	keys := filepath.Join(t.TempDir(), "keys.json")
	modulus := base64.RawURLEncoding.EncodeToString(issuer.key.N.Bytes())
	must.Succeed(t, os.WriteFile(keys, fmt.Appendf(nil, `{"keys":[{"kty":"RSA","kid":"1","alg":"RS256","use":"sig","e":"AQAB","n":%q}]}`, modulus), 0o600))
	const (
		classes  = "org.apache.kafka.common.security.oauthbearer."
		listener = "listener.name.sasl_plaintext.oauthbearer."
	)
	address := sinktest.FreeAddress(t)
	options := []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://" + keys}
	return startKafka(t, ",SASL_PLAINTEXT://"+address, options, []string{
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms=OAUTHBEARER",
		listener + "sasl.jaas.config=" + classes + `OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="unused";`,
		listener + "sasl.server.callback.handler.class=" + classes + "OAuthBearerValidatorCallbackHandler",
		"sasl.oauthbearer.jwks.endpoint.url=file://" + keys,
		"sasl.oauthbearer.expected.issuer=test",
		"sasl.oauthbearer.expected.audience=kafka",
		"sasl.oauthbearer.clock.skew.seconds=0",
		"connections.max.reauth.ms=3600000",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found=true",
		"super.users=User:ANONYMOUS",
	}), address
}

// Allow lets a user do something to a topic, which from then on is closed to whatever is not allowed.
func (k *Kafka) Allow(user, topic string, operations ...kafka.ACLOperationType) {
	k.t.Helper()
	client, done := k.client()
	defer done()
	var entries []kafka.ACLEntry
	for _, operation := range operations {
		entries = append(entries, kafka.ACLEntry{
			ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ResourcePatternType: kafka.PatternTypeLiteral,
			Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: kafka.ACLPermissionTypeAllow,
		})
	}
	res, err := client.CreateACLs(k.t.Context(), &kafka.CreateACLsRequest{ACLs: entries})
	must.Succeed(k.t, err)
	must.Succeed(k.t, errors.Join(res.Errors...))
}
