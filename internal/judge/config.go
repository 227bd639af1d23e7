package judge

import (
	"errors"
	"fmt"
	"time"

	"mcptap/internal/engine"
	"mcptap/sinks/kafka"
)

// Config holds what a judge needs beyond a tap's settings, in which Kafka's name its input.
type Config struct {
	Group          string        `key:"kafka-group" help:"Consumer group that the judges share"`
	FindingsTopic  string        `key:"kafka-findings-topic" help:"Kafka topic for the judge's findings, which needs a name of its own"`
	SessionTimeout time.Duration `key:"kafka-session-timeout" help:"How long a dead judge keeps its partitions"`
}

// DefaultConfig sends no findings to Kafka.
func DefaultConfig() Config { return Config{Group: "mcptap-judge", SessionTimeout: 10 * time.Second} }

// Validate checks the settings against those of the engine.
func (c Config) Validate(cfg engine.Config) error {
	_, err := c.engineConfig(cfg)
	return err
}

// engineConfig turns the Kafka sink from the input topic to the findings topic, or off.
func (c Config) engineConfig(cfg engine.Config) (engine.Config, error) {
	in := cfg.Outputs.Kafka
	switch {
	case len(in.Brokers) == 0:
		return cfg, errors.New("a judge reads the taps' topic, so give --kafka-brokers")
	case c.Group == "" || c.SessionTimeout < time.Second:
		return cfg, errors.New("--kafka-group must not be empty, nor --kafka-session-timeout under a second")
	case c.FindingsTopic == in.Topic || c.FindingsTopic == cfg.Topic.Named(in):
		return cfg, fmt.Errorf("--kafka-findings-topic is %q, which the judge reads; its findings need a topic of their own", c.FindingsTopic)
	}
	// The judge follows the baseline topic by itself.
	cfg.Topic.Follow = false
	cfg.Outputs.Kafka.Topic = c.FindingsTopic
	if c.FindingsTopic == "" {
		cfg.Outputs.Kafka.Brokers = nil
		return cfg, nil
	}
	return cfg, kafka.CheckTopic("kafka-findings-topic", c.FindingsTopic)
}
