package sensor

import (
	"errors"
	"io"

	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/judge/topic"
	"mcptap/internal/mcp"
	"mcptap/internal/pipeline"
	"mcptap/sinks/outputs"
	"mcptap/splunk"
)

// Config holds the settings of every stage that a sensor joins.
type Config struct {
	Baseline string `key:"baseline" unit:"path" help:"Baseline file to load, and to follow as it changes"`
	Pipeline pipeline.Config
	Capture  capture.Config
	Decode   mcp.Config
	Outputs  outputs.Config
	Splunk   splunk.Config
	Topic    topic.Config
}

// DefaultConfig returns each stage's defaults.
func DefaultConfig() Config {
	return Config{
		Pipeline: pipeline.DefaultConfig(), Capture: capture.DefaultConfig(), Decode: mcp.DefaultConfig(),
		Outputs: outputs.DefaultConfig(), Splunk: splunk.DefaultConfig(),
	}
}

// Validate checks every stage's settings.
func (c *Config) Validate() error {
	return errors.Join(c.Pipeline.Validate(), c.Decode.Validate(), c.Outputs.Validate(), c.Topic.Validate(c.Outputs.Kafka))
}

// Mode says where a sensor's traffic comes from.
type Mode int

// Only a recording can wait for a sink; the others send heartbeats and follow the baseline's carriers.
const (
	// Recording reads captures, and takes its time from the packets.
	Recording Mode = iota
	// Mirror captures live, and takes its time from the packets.
	Mirror
	// Inline sits in the traffic's path, and takes its time from the clock.
	Inline
	// Fleet judges other sensors' events, and leaves time to its caller.
	Fleet
)

// Options are what the command decides.
type Options struct {
	Mode Mode
	// StateDir is empty when nothing is to be kept.
	StateDir string
	// Relay reads the traffic of an Inline sensor, and Deployed, if set, finds its server's version once that has spoken.
	Relay    *Relay
	Deployed func() string
	// Guest, if set, keeps a part that fails from stopping the start.
	Guest *Guest
	// KeepSessions saves session versions in Inline mode too, as Mirror always does.
	KeepSessions bool
	// Lines takes the events as JSON Lines when no sink is configured.
	Lines io.Writer
	// Watch, if set, sees each event and must keep nothing of it.
	Watch func(*emitter.Event)
	Log   zerolog.Logger
}
