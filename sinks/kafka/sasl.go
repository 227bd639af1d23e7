package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"mcptap/sinks"
)

const (
	saslPlain    = "plain"
	saslSCRAM256 = "scram-sha-256"
	saslSCRAM512 = "scram-sha-512"
	saslOAuth    = "oauthbearer"
	saslMSK      = "aws-msk-iam"
)

// saslName also accepts Kafka's own spelling, such as AWS_MSK_IAM.
func (c Config) saslName() string { return strings.ReplaceAll(strings.ToLower(c.SASL), "_", "-") }

func (c Config) mechanism() (sasl.Mechanism, error) {
	name := c.saslName()
	if c.OAuth.isSet() && name != saslOAuth {
		return nil, errors.New("the --kafka-oauth settings need --kafka-sasl oauthbearer")
	}
	if name == "" && c.Username == "" {
		return nil, nil
	}
	switch name {
	case saslPlain, saslSCRAM256, saslSCRAM512:
		return c.passwordMechanism()
	case saslOAuth:
		return c.OAuth.mechanism()
	case saslMSK:
		return new(mskIAM), nil
	}
	return nil, fmt.Errorf("--kafka-sasl is %q, and must be plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam", c.SASL)
}

func (c Config) passwordMechanism() (sasl.Mechanism, error) {
	password, err := sinks.Secret("kafka-password", c.Password, c.PasswordFile)
	if err != nil {
		return nil, err
	}
	if c.Username == "" || password == "" {
		return nil, errors.New("SASL needs --kafka-username, and MCPTAP_KAFKA_PASSWORD or --kafka-password-file")
	}
	if c.saslName() == saslPlain {
		return plain.Mechanism{Username: c.Username, Password: password}, nil
	}
	hash := scram.SHA256
	if c.saslName() == saslSCRAM512 {
		hash = scram.SHA512
	}
	mechanism, err := scram.Mechanism(hash, c.Username, password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("the Kafka user or password has a character that SCRAM forbids")
	}
	return mechanism, nil
}

// admissionFix says what to check when a broker does not let this client in.
func (c Config) admissionFix() string {
	const refused = "the broker did not let us in: check "
	switch c.saslName() {
	case saslOAuth:
		return refused + "--kafka-tls, the token's issuer, audience and scopes, and --kafka-oauth-extensions"
	case saslMSK:
		return refused + "that this is the cluster's IAM port, and that the AWS identity is allowed kafka-cluster:Connect"
	}
	return refused + "--kafka-tls, --kafka-sasl, --kafka-username and the password"
}

// issuerFault words a failure to get a credential. It keeps only causes that this host found, since an issuer's words may echo a secret.
func issuerFault(what string, err error, fix string) error {
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %s: %s; %s", sinks.ErrConfig, what, cause.Error(), fix)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%w: %s: %s; %s", sinks.ErrConfig, what, cause.Error(), fix)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%w: %s: %s", sinks.ErrUnreachable, what, cause.Error())
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s: no answer came in time", what)
	}
	return fmt.Errorf("%w: %s; %s", sinks.ErrConfig, what, fix)
}

// statusFault words an issuer's refusal, with a code that the caller has found in a fixed list, or none.
func statusFault(what string, status int, code, fix string) error {
	reply := strings.TrimSpace(fmt.Sprintf("%s: the answer was HTTP %d %s", what, status, code))
	if status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError {
		return &sinks.BusyError{Reply: reply}
	}
	return fmt.Errorf("%w: %s; %s", sinks.ErrConfig, reply, fix)
}
