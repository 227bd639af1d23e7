package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"

	"mcptap/internal/secret"
	"mcptap/sinks"
)

// Config says how to reach Kafka, and what to write there.
type Config struct {
	Brokers      []string    `key:"kafka-brokers" connection:"kafka" help:"Kafka brokers, as HOST:PORT"`
	Topic        string      `key:"kafka-topic" connection:"kafka" help:"Kafka topic for events"`
	Format       string      `key:"kafka-format" help:"Record values: flat, ecs, or hec for Splunk Connect for Kafka"`
	Compression  string      `key:"kafka-compression" help:"none, gzip, snappy, lz4 or zstd"`
	TLS          bool        `key:"kafka-tls" connection:"kafka" doubt:"on" help:"Use TLS, as any Kafka certificate setting also does"`
	CAFile       string      `key:"kafka-ca-file" connection:"kafka" help:"PEM file of the CA that signed the brokers' certificates"`
	CertFile     string      `key:"kafka-cert-file" connection:"kafka" help:"PEM client certificate for Kafka"`
	KeyFile      string      `key:"kafka-key-file" connection:"kafka" help:"PEM key of that certificate"`
	SkipVerify   bool        `key:"kafka-insecure-skip-verify" connection:"kafka" help:"Accept any certificate from the brokers"`
	SASL         string      `key:"kafka-sasl" connection:"kafka" help:"SASL mechanism: plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam"`
	Username     string      `key:"kafka-username" connection:"kafka" help:"SASL user"`
	Password     secret.Text `key:"kafka-password" connection:"kafka" help:"SASL password"`
	PasswordFile string      `key:"kafka-password-file" connection:"kafka" help:"File that holds the SASL password"`
	OAuth        OAuth
}

// DefaultConfig has no broker, so the sink is off.
func DefaultConfig() Config {
	return Config{Topic: "mcptap", Format: "flat", Compression: "snappy"}
}

// Files lists the files that Security reads, some of them unset.
func (c Config) Files() []string {
	return []string{c.PasswordFile, c.CAFile, c.CertFile, c.KeyFile, c.OAuth.ClientSecretFile, c.OAuth.CAFile, c.OAuth.TokenFile}
}

// Security returns what a producer or a consumer needs to be let in. Either may be nil.
func (c Config) Security() (*tls.Config, sasl.Mechanism, error) {
	mechanism, err := c.mechanism()
	if err != nil {
		return nil, nil, err
	}
	// MSK takes IAM only over TLS.
	if !c.TLS && !c.SkipVerify && c.CAFile+c.CertFile+c.KeyFile == "" && c.saslName() != saslMSK {
		return nil, mechanism, nil
	}
	tlsConfig, err := sinks.TLS{Prefix: "kafka", CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, SkipVerify: c.SkipVerify}.Load()
	return tlsConfig, mechanism, err
}

// Codec returns the compression of every topic that is written.
func (c Config) Codec() (kafkago.Compression, error) {
	var codec kafkago.Compression
	if codec.UnmarshalText([]byte(strings.ToLower(c.Compression))) != nil {
		return 0, fmt.Errorf("--kafka-compression is %q, and must be none, gzip, snappy, lz4 or zstd", c.Compression)
	}
	return codec, nil
}

var topicName = regexp.MustCompile(`^[\w.-]+$`)

// CheckTopic refuses a name that Kafka would, given by the setting named key.
func CheckTopic(key, name string) error {
	if !topicName.MatchString(name) {
		return fmt.Errorf("--%s is %q, and must be letters, digits, '.', '_' and '-'", key, name)
	}
	return nil
}

// Client checks the settings and returns a client for some topics, with connections of its own, none of which is open yet.
func (c Config) Client(topics ...string) (*kafkago.Client, error) {
	for _, broker := range c.Brokers {
		if _, _, err := net.SplitHostPort(broker); strings.ContainsAny(broker, "/@") || (err != nil && strings.Contains(broker, ":")) {
			return nil, errors.New("--kafka-brokers must be HOST:PORT, with no scheme and no user")
		}
	}
	if err := CheckTopic("kafka-topic", c.Topic); err != nil {
		return nil, err
	}
	tlsConfig, mechanism, err := c.Security()
	if err != nil {
		return nil, err
	}
	return &kafkago.Client{Addr: kafkago.TCP(c.Brokers...), Timeout: sinks.RequestTimeout, Transport: transport{&kafkago.Transport{
		ClientID: "mcptap", TLS: tlsConfig, SASL: mechanism, DialTimeout: sinks.DialTimeout, MetadataTopics: topics,
	}}}, nil
}

// Explain words a fault of the connection for the operator.
func (c Config) Explain(err error) error {
	switch code, _ := errors.AsType[kafkago.Error](err); code {
	case kafkago.SASLAuthenticationFailed, kafkago.UnsupportedSASLMechanism:
		return fmt.Errorf("%w: %w; %s", sinks.ErrConfig, err, c.admissionFix())
	case kafkago.UnsupportedCompressionType, kafkago.UnsupportedForMessageFormat:
		// Azure Event Hubs refuses a compression with the second of these.
		return fmt.Errorf("%w: %w; the broker may not take %s, so try --kafka-compression gzip or none", sinks.ErrConfig, err, c.Compression)
	}
	return sinks.ConnectionFault("kafka", err)
}
