package outputs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"

	"mcptap/sinks/elastic"
	"mcptap/sinks/file"
	"mcptap/sinks/hec"
	"mcptap/sinks/kafka"
)

const (
	minSpoolLimit   = 128 << 10
	defaultFileSize = 100 << 20
)

// Config holds the settings of every sink. A sink is on when its place is named.
type Config struct {
	File       file.Config
	HEC        hec.Config
	Kafka      kafka.Config
	Elastic    elastic.Config
	SpoolLimit int `key:"spool-limit" help:"Most disk space for events that wait for a sink" unit:"bytes"`
	// Unusable names the kinds of sink that stay on although their address or credentials are bad, so that their events wait in the spool.
	Unusable []string
}

// DefaultConfig has no sink.
func DefaultConfig() Config {
	return Config{
		File: file.DefaultConfig(), HEC: hec.DefaultConfig(), Kafka: kafka.DefaultConfig(), Elastic: elastic.DefaultConfig(),
		SpoolLimit: 1 << 30,
	}
}

// Options are what the command decides.
type Options struct {
	// StateDir holds the spool and the dead letters. Without one, events wait in memory only.
	StateDir string
	Policy   Policy
	// Sensor and Instance go into loss events.
	Sensor, Instance string
	Log              zerolog.Logger
}

// Any reports whether a sink is on.
func (c Config) Any() bool { return len(c.routes(Options{})) > 0 }

// AnyUsable reports whether a sink is on that is not Unusable.
func (c Config) AnyUsable() bool {
	return slices.ContainsFunc(c.routes(Options{}), func(r route) bool { return !r.unusable })
}

// Validate checks the settings and reads the secret and certificate files, without connecting.
func (c Config) Validate() error {
	if c.SpoolLimit < minSpoolLimit {
		return fmt.Errorf("--spool-limit must be at least %dKiB", minSpoolLimit>>10)
	}
	_, err := c.fileFormat()
	if err != nil {
		return err
	}
	for _, r := range c.routes(Options{}) {
		if !r.unusable {
			_, openErr := r.open()
			err = errors.Join(err, openErr)
		}
	}
	return err
}

// Queues returns the ordinary queues of the sinks. Another process can be given them, and then store events for these sinks.
func (c Config) Queues() (queues []string) {
	for _, r := range c.routes(Options{}) {
		for _, environment := range r.environments() {
			queues = append(queues, r.queue(environment))
		}
	}
	return queues
}
