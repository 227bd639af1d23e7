package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/baseline/journal/topic"
	"mcptap/baseline/policy"
	"mcptap/baseline/track"
	"mcptap/internal/capture"
	"mcptap/internal/mcp"
	"mcptap/sinks"
	"mcptap/sinks/kafka"
	"mcptap/sinks/outputs"
	"mcptap/splunk"
)

// Config holds the settings of every stage.
type Config struct {
	Baseline string `key:"baseline" unit:"path" help:"Baseline file to load, and to follow as it changes"`
	Tracking Tracking
	Capture  capture.Config
	Decode   mcp.Config
	Outputs  outputs.Config
	Splunk   splunk.Config
	Topic    TopicConfig
}

// DefaultConfig returns each stage's defaults.
func DefaultConfig() Config {
	return Config{
		Tracking: Tracking{Definitions: true, MaxTools: 10_000, MaxDefinitions: 1_000_000},
		Capture:  capture.DefaultConfig(), Decode: mcp.DefaultConfig(), Outputs: outputs.DefaultConfig(), Splunk: splunk.DefaultConfig(),
	}
}

// Validate checks every stage's settings.
func (c *Config) Validate() error {
	return errors.Join(c.Tracking.Validate(), c.Decode.Validate(), c.Outputs.Validate(), c.Topic.Validate(c.Outputs.Kafka))
}

// OpenDelivery starts delivery to the configured sinks or, with none, of JSON Lines to a writer.
func (c *Config) OpenDelivery(lines io.Writer, opts outputs.Options) (*outputs.Delivery, error) {
	opts.Sensor, opts.Instance = c.Tracking.Names()
	if !c.Outputs.Any() {
		return outputs.Lines(lines, opts), nil
	}
	return outputs.Open(c.Outputs, opts)
}

// Tracking names the sensor and its servers, and bounds what they can make it keep. A reload can change all of it.
type Tracking struct {
	Sensor         string        `key:"sensor" help:"Name of the workload in events (default: the host name)"`
	Instance       string        `key:"instance" help:"Name of the pod or host in events (default: the host name)"`
	ServerName     string        `key:"server-name" help:"Name for the server in events, in place of its URL"`
	DeployVersion  string        `key:"deploy-version" help:"What is deployed: an image digest or tag, or a package version"`
	ServerPort     int           `key:"server-port" help:"Apply --server-name and --deploy-version only to the server on this port"`
	Definitions    bool          `key:"definitions" help:"Emit definition events, which carry each tool's text"`
	MaxTools       int           `key:"max-tools" help:"Most tools in one listing"`
	MaxDefinitions int           `key:"max-definitions" help:"Most sightings in the baseline; one server may have a fifth of them"`
	Servers        []policy.Rule `key:"servers"`
}

// Validate checks the limits and the rules.
func (c *Tracking) Validate() error {
	if c.MaxTools < 1 || c.MaxDefinitions < track.ServerShare {
		return fmt.Errorf("max-tools must be at least 1, and max-definitions at least %d", track.ServerShare)
	}
	if c.ServerPort > 65535 {
		return errors.New("server-port must be below 65536")
	}
	_, err := policy.Compile(c.Servers)
	return errors.Join(err, policy.CheckDeployVersion("deploy-version", c.DeployVersion))
}

// Names returns the sensor and the instance, each the host's name unless it was given.
func (c *Tracking) Names() (sensor, instance string) {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	return baseline.Cap(cmp.Or(c.Sensor, host), baseline.MaxLabel), baseline.Cap(cmp.Or(c.Instance, host), baseline.MaxLabel)
}

// TopicConfig names the baseline topic, which is on the brokers of the events.
type TopicConfig struct {
	Name   string `key:"kafka-baseline-topic" help:"Compacted topic for the fleet's baseline (default: --kafka-topic with .baseline added)"`
	Follow bool   `key:"kafka-follow" help:"Load the baseline topic, and follow it for approvals"`
}

// Named returns the topic's name beside a topic of events.
func (c TopicConfig) Named(events kafka.Config) string {
	return cmp.Or(c.Name, events.Topic+".baseline")
}

// Validate checks the settings against those of the events.
func (c TopicConfig) Validate(events kafka.Config) error {
	switch {
	case c.Follow && len(events.Brokers) == 0:
		return errors.New("--kafka-follow needs --kafka-brokers")
	case c.Name == "":
		return nil
	case c.Name == events.Topic:
		return errors.New("--kafka-baseline-topic must differ from --kafka-topic, since compaction would delete events")
	}
	return kafka.CheckTopic("kafka-baseline-topic", c.Name)
}

// OpenTopic checks the settings of the baseline topic, without connecting.
func (c *Config) OpenTopic(log zerolog.Logger) (*topic.Topic, error) {
	events := c.Outputs.Kafka
	name := c.Topic.Named(events)
	client, err := events.Client(events.Topic, name)
	if err != nil {
		return nil, err
	}
	t := topic.New(topic.Cluster{Client: client, Timeout: sinks.RequestTimeout, Explain: events.Explain}, name, log)
	t.Compression, err = events.Codec()
	return t, err
}
