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
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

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
	SASL         string      `key:"kafka-sasl" connection:"kafka" help:"SASL mechanism: plain, scram-sha-256 or scram-sha-512"`
	Username     string      `key:"kafka-username" connection:"kafka" help:"SASL user"`
	Password     secret.Text `key:"kafka-password" connection:"kafka" help:"SASL password"`
	PasswordFile string      `key:"kafka-password-file" connection:"kafka" help:"File that holds the SASL password"`
}

// DefaultConfig has no broker, so the sink is off.
func DefaultConfig() Config {
	return Config{Topic: "mcptap", Format: "flat", Compression: "snappy"}
}

// Files lists the files that Security reads, some of them unset.
func (c Config) Files() []string { return []string{c.PasswordFile, c.CAFile, c.CertFile, c.KeyFile} }

// Security returns what a producer or a consumer needs to be let in. Either may be nil.
func (c Config) Security() (*tls.Config, sasl.Mechanism, error) {
	mechanism, err := c.mechanism()
	if err != nil {
		return nil, nil, err
	}
	if !c.TLS && !c.SkipVerify && c.CAFile+c.CertFile+c.KeyFile == "" {
		return nil, mechanism, nil
	}
	tlsConfig, err := sinks.TLS{Prefix: "kafka", CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, SkipVerify: c.SkipVerify}.Load()
	return tlsConfig, mechanism, err
}

func (c Config) mechanism() (sasl.Mechanism, error) {
	if c.SASL == "" && c.Username == "" {
		return nil, nil
	}
	password, err := sinks.Secret("kafka-password", c.Password, c.PasswordFile)
	if err != nil {
		return nil, err
	}
	if c.Username == "" || password == "" {
		return nil, errors.New("SASL needs --kafka-username, and MCPTAP_KAFKA_PASSWORD or --kafka-password-file")
	}
	var hash scram.Algorithm
	switch strings.ToLower(c.SASL) {
	case "plain":
		return plain.Mechanism{Username: c.Username, Password: password}, nil
	case "scram-sha-256":
		hash = scram.SHA256
	case "scram-sha-512":
		hash = scram.SHA512
	default:
		return nil, fmt.Errorf("--kafka-sasl is %q, and must be plain, scram-sha-256 or scram-sha-512", c.SASL)
	}
	mechanism, err := scram.Mechanism(hash, c.Username, password)
	if err != nil {
		// The library's error quotes the password.
		return nil, errors.New("the Kafka user or password has a character that SCRAM forbids")
	}
	return mechanism, nil
}

var topicName = regexp.MustCompile(`^[\w.-]+$`)

// CheckTopic refuses a name that Kafka would, given by the setting named key.
func CheckTopic(key, name string) error {
	if !topicName.MatchString(name) {
		return fmt.Errorf("--%s is %q, and must be letters, digits, '.', '_' and '-'", key, name)
	}
	return nil
}

// Client checks the settings and returns a client with a *kafkago.Transport of its own, which has not yet connected.
func (c Config) Client() (*kafkago.Client, error) {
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
	return &kafkago.Client{Addr: kafkago.TCP(c.Brokers...), Timeout: sinks.RequestTimeout, Transport: &kafkago.Transport{
		ClientID: "mcptap", TLS: tlsConfig, SASL: mechanism, DialTimeout: sinks.DialTimeout,
	}}, nil
}
