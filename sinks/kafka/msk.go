package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/go-json-experiment/json"
	"github.com/segmentio/kafka-go/sasl"

	"mcptap/sinks"
)

// These are fixed by github.com/aws/aws-msk-iam-auth, which defines the mechanism.
const (
	mskVersion = "2020_10_22"
	mskService = "kafka-cluster"
	mskQuery   = "Action=kafka-cluster%3AConnect&X-Amz-Expires=900"
	// emptyDigest is the SHA-256 of a request with no body.
	emptyDigest = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// credentialMargin renews credentials early, since a broker ends a session when its credentials expire.
const credentialMargin = 5 * time.Minute

// mskIAM is the AWS_MSK_IAM mechanism. It reads AWS's settings only at its first connection, so that no start waits for them.
type mskIAM struct {
	mu       sync.Mutex
	settings *aws.Config
}

// Name implements sasl.Mechanism.
func (*mskIAM) Name() string { return "AWS_MSK_IAM" }

// Start implements sasl.Mechanism.
func (m *mskIAM) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	host := sasl.MetadataFromContext(ctx).Host
	settings, err := m.load(ctx, regionOf(host))
	if err != nil {
		return nil, nil, credentialFault(err)
	}
	region := cmp.Or(regionOf(host), settings.Region)
	if region == "" {
		return nil, nil, fmt.Errorf("%w: the broker's name %q has no AWS region in it; set AWS_REGION", sinks.ErrConfig, host)
	}
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, nil, credentialFault(err)
	}
	payload, err := signConnect(ctx, credentials, host, region)
	return m, payload, err
}

// Next implements sasl.StateMachine. A broker refuses with an error code, so any challenge means success.
func (*mskIAM) Next(context.Context, []byte) (done bool, response []byte, err error) {
	return true, nil, nil
}

func (m *mskIAM) load(ctx context.Context, region string) (*aws.Config, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.settings != nil {
		return m.settings, nil
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = credentialMargin }))
	if err != nil {
		return nil, err
	}
	m.settings = &settings
	return m.settings, nil
}

// regionOf finds the region in a name such as b-1.events.abc123.c2.kafka.eu-west-1.amazonaws.com, or returns "".
func regionOf(host string) string {
	match := regexp.MustCompile(`\.kafka[a-z-]*\.([a-z]+(?:-[a-z]+)+-\d+)\.`).FindStringSubmatch(strings.ToLower(host))
	if match == nil {
		return ""
	}
	return match[1]
}

// signConnect returns the query of a presigned request to connect, as JSON with keys in lower case.
func signConnect(ctx context.Context, credentials aws.Credentials, host, region string) ([]byte, error) {
	req := &http.Request{Method: http.MethodGet, Header: http.Header{}, URL: &url.URL{Scheme: "kafka", Host: host, Path: "/", RawQuery: mskQuery}}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, req, emptyDigest, mskService, region, time.Now())
	if err != nil {
		return nil, credentialFault(err)
	}
	_, rawQuery, _ := strings.Cut(signed, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, credentialFault(err)
	}
	payload := map[string]string{"version": mskVersion, "host": host, "user-agent": "mcptap"}
	for key := range query {
		payload[strings.ToLower(key)] = query.Get(key)
	}
	return json.Marshal(payload)
}

// credentialFault drops the SDK's words, which quote what a credential process printed and what a service answered.
func credentialFault(err error) error {
	const (
		what = "cannot get AWS credentials"
		fix  = "run aws sts get-caller-identity in the same environment to see why"
	)
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || reply.HTTPStatusCode() == 0 {
		return issuerFault(what, err, fix)
	}
	usual := []string{"AccessDenied", "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "InvalidIdentityToken", "SignatureDoesNotMatch"}
	var code string
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(usual, refusal.ErrorCode()) {
		code = refusal.ErrorCode()
	}
	return statusFault(what, reply.HTTPStatusCode(), code, fix)
}
