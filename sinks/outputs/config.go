package outputs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/sinks"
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
		if _, openErr := r.open(); openErr != nil {
			err = errors.Join(err, openErr)
		}
	}
	return err
}

// target is a sink that can name its place, with no secret in the name.
type target interface {
	sinks.Sink
	Target() string
}

// route makes a sink, and makes it again when one of the files changes.
type route struct {
	name string
	// variant tells apart two sinks with one target that must not send each other's events.
	variant string
	// apart are the environments that go to an index of their own, which the sink may refuse while it takes the others.
	apart []string
	files []string
	open  func() (target, error)
	// addresses is the number of attempts that it takes to try them all.
	addresses int
}

func (c Config) routes(opts Options) []route {
	var routes []route
	if c.File.Path == "-" {
		routes = append(routes, route{name: "stdout", open: c.openStdout})
	} else if c.File.Path != "" {
		// If the directory is unknown, the path as given must do.
		path, _ := filepath.Abs(c.File.Path)
		routes = append(routes, route{name: "file", variant: path, open: func() (target, error) { return c.openFile(opts) }})
	}
	if h := c.HEC; len(h.URLs) > 0 {
		routes = append(routes, route{name: "hec", variant: fmt.Sprint(h.Index, h.Indexes), files: h.Files(), addresses: len(h.URLs),
			apart: h.Environments(), open: func() (target, error) { return hec.New(h) }})
	}
	if len(c.Kafka.Brokers) > 0 {
		routes = append(routes, route{name: "kafka", variant: c.Kafka.Format, files: c.Kafka.Files(), open: c.openKafka})
	}
	if e := c.Elastic; e.Enabled() {
		routes = append(routes, route{name: "elastic", variant: e.Namespace, files: e.Files(), addresses: len(e.URLs),
			apart: []string{emitter.Dev}, open: func() (target, error) { return elastic.New(e) }})
	}
	return routes
}

func (c Config) openStdout() (target, error) {
	format, err := c.fileFormat()
	return file.NewStream(os.Stdout, format), err
}

func (c Config) openFile(opts Options) (target, error) {
	format, err := c.fileFormat()
	if err != nil {
		return nil, err
	}
	if !opts.Policy.KeepOneFile {
		c.File.MaxSize = cmp.Or(c.File.MaxSize, defaultFileSize)
	}
	return file.New(c.File, format, opts.StateDir != "")
}

func (c Config) fileFormat() (sinks.Format, error) {
	if format := c.format(c.File.Format); format != nil {
		return format, nil
	}
	return nil, fmt.Errorf("--output-format is %q, and must be flat or ecs", c.File.Format)
}

func (c Config) openKafka() (target, error) {
	if format := c.format(c.Kafka.Format); format != nil {
		return kafka.New(c.Kafka, format)
	}
	if !strings.EqualFold(c.Kafka.Format, "hec") {
		return nil, fmt.Errorf("--kafka-format is %q, and must be flat, ecs or hec", c.Kafka.Format)
	}
	envelope, err := hec.NewEnvelope(c.HEC)
	if err != nil {
		return nil, err
	}
	return kafka.New(c.Kafka, envelope.Append)
}

func (c Config) format(name string) sinks.Format {
	switch strings.ToLower(name) {
	case "flat":
		return sinks.Flat
	case "ecs":
		return sinks.ECS(c.Elastic.Namespace)
	}
	return nil
}
