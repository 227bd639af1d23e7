package kafka

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kfake"
	franzaws "github.com/twmb/franz-go/pkg/sasl/aws"

	"mcptap/internal/must"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

const (
	accessKey    = "AKIDEXAMPLE"
	secretKey    = canary + "/secret+key"
	sessionToken = canary + "/session+token="
	region       = "eu-west-1"
)

// signedByKey checks a payload as aws-msk-iam-auth describes it, without the SDK.
func signedByKey(first []byte) bool {
	var payload map[string]string
	if json.Unmarshal(first, &payload) != nil {
		return false
	}
	signedAt, err := time.Parse("20060102T150405Z", payload["x-amz-date"])
	if err != nil || time.Since(signedAt).Abs() > 15*time.Minute {
		return false
	}
	scope := signedAt.Format("20060102") + "/" + region + "/kafka-cluster/aws4_request"
	query := url.Values{
		"Action": {"kafka-cluster:Connect"}, "X-Amz-Algorithm": {"AWS4-HMAC-SHA256"}, "X-Amz-Credential": {accessKey + "/" + scope},
		"X-Amz-Date": {payload["x-amz-date"]}, "X-Amz-Expires": {"900"}, "X-Amz-Security-Token": {sessionToken}, "X-Amz-SignedHeaders": {"host"},
	}
	for name := range query {
		if payload[strings.ToLower(name)] != query.Get(name) {
			return false
		}
	}
	request := fmt.Sprintf("GET\n/\n%s\nhost:127.0.0.1\n\nhost\n%x", query.Encode(), sha256.Sum256(nil))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", payload["x-amz-date"], scope, sha256.Sum256([]byte(request)))
	key := []byte("AWS4" + secretKey)
	for _, part := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return payload["x-amz-signature"] == fmt.Sprintf("%x", key) && payload["version"] == "2020_10_22" && payload["host"] == "127.0.0.1" && payload["user-agent"] != ""
}

// withMSK starts a fake cluster, and leaves the SDK only the given variables, with instance metadata off and STS on loopback.
func withMSK(t *testing.T, variables map[string]string) Config {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ENDPOINT_URL_STS", "http://"+sinktest.FreeAddress(t))
	t.Setenv("AWS_CONFIG_FILE", writeFile(t, ""))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", writeFile(t, ""))
	t.Setenv("AWS_REGION", region)
	for name, value := range variables {
		t.Setenv(name, value)
	}
	server, cert, key := sinktest.MutualTLS(t)
	cfg := DefaultConfig()
	cfg.SASL = "AWS_MSK_IAM"
	cfg.CAFile = cert
	cfg.CertFile = cert
	cfg.KeyFile = key
	startBroker(t, &cfg, "AWS_MSK_IAM", signedByKey, kfake.TLS(server))
	return cfg
}

func serve(t *testing.T, status int, body string) string {
	server := httptest.NewServer(respond(status, body))
	t.Cleanup(server.Close)
	return server.URL
}

func webIdentity(t *testing.T, status int, body string) map[string]string {
	return map[string]string{
		"AWS_WEB_IDENTITY_TOKEN_FILE": writeFile(t, canary), "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/tap", "AWS_ENDPOINT_URL_STS": serve(t, status, body),
	}
}

func TestTheFakeTakesAnotherClientsSignature(t *testing.T) {
	t.Setenv("AWS_REGION", region)
	auth := franzaws.Auth{AccessKey: accessKey, SecretKey: secretKey, SessionToken: sessionToken}
	_, first, err := auth.AsManagedStreamingIAMMechanism().Authenticate(t.Context(), "127.0.0.1:9098")
	if err != nil || !signedByKey(first) {
		t.Errorf("%s, %v", first, err)
	}
}

func TestMSKCredentialSources(t *testing.T) {
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	role := func(action string) string {
		return fmt.Sprintf("<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>"+
			"<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>", action, accessKey, secretKey, sessionToken, expiry)
	}
	keys := fmt.Sprintf("aws_access_key_id=%s\naws_secret_access_key=%s\naws_session_token=%s\n", accessKey, secretKey, sessionToken)
	container := fmt.Sprintf(`{"AccessKeyId":%q,"SecretAccessKey":%q,"Token":%q,"Expiration":%q}`, accessKey, secretKey, sessionToken, expiry)
	assuming := "[default]\nrole_arn=arn:aws:iam::123456789012:role/tap\nsource_profile=own\n[profile own]\naws_access_key_id=a\naws_secret_access_key=b\n"
	for name, variables := range map[string]map[string]string{
		"variables":       {"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_SESSION_TOKEN": sessionToken},
		"a profile":       {"AWS_PROFILE": "tap", "AWS_REGION": "", "AWS_CONFIG_FILE": writeFile(t, "[profile tap]\nregion="+region+"\n"+keys)},
		"an assumed role": {"AWS_CONFIG_FILE": writeFile(t, assuming), "AWS_ENDPOINT_URL_STS": serve(t, http.StatusOK, role("AssumeRole"))},
		"a container":     {"AWS_CONTAINER_CREDENTIALS_FULL_URI": serve(t, http.StatusOK, container)},
		"a web identity":  webIdentity(t, http.StatusOK, role("AssumeRoleWithWebIdentity")),
	} {
		t.Run(name, func(t *testing.T) { must.Succeed(t, sendOne(t, withMSK(t, variables))) })
	}
}

func TestMSKFaultsHoldNoSecret(t *testing.T) {
	const denied = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>CANARY</Message></Error></ErrorResponse>"
	cases := map[string]map[string]string{
		"kafka-cluster:Connect": {"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": "wrong", "AWS_SESSION_TOKEN": sessionToken},
		"get-caller-identity":   {},
		"set AWS_REGION":        {"AWS_REGION": ""},
		"HTTP 403 AccessDenied": webIdentity(t, http.StatusForbidden, denied),
	}
	if runtime.GOOS != "windows" {
		cases["cannot get AWS credentials"] = map[string]string{"AWS_CONFIG_FILE": writeFile(t, "[default]\ncredential_process=echo CANARY\n")}
	}
	for says, variables := range cases {
		t.Run(says, func(t *testing.T) { expectFault(t, sendOne(t, withMSK(t, variables)), sinks.ErrConfig, says) })
	}
}

func TestMSKTurnsTLSOn(t *testing.T) {
	if tlsConfig, _, err := (Config{SASL: "aws-msk-iam"}).Security(); tlsConfig == nil || err != nil {
		t.Errorf("got %v and %v", tlsConfig, err)
	}
}

func TestRegionOf(t *testing.T) {
	for host, want := range map[string]string{
		"b-1.us-east-1.abc123.c2.kafka.eu-west-1.amazonaws.com":    "eu-west-1",
		"boot-abc.c1.kafka-serverless.us-gov-west-1.amazonaws.com": "us-gov-west-1",
		"b-2.events.abc123.c3.kafka.cn-north-1.amazonaws.com.cn":   "cn-north-1",
		"kafka.example.com": "",
	} {
		if got := regionOf(host); got != want {
			t.Errorf("%s: %q", host, got)
		}
	}
}
