package pipeline

import (
	"errors"
	"fmt"
	"os"

	"mcptap/baseline/diff"
	"mcptap/baseline/policy"
)

// Config names the sensor and its servers, and bounds what they can make it keep.
type Config struct {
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

// DefaultConfig returns the defaults, which leave the sensor's names to Names.
func DefaultConfig() Config {
	return Config{Definitions: true, MaxTools: 10_000, MaxDefinitions: 1_000_000}
}

// Validate checks the limits and the rules.
func (c *Config) Validate() error {
	if c.MaxTools < 1 || c.MaxDefinitions < serverShare {
		return fmt.Errorf("max-tools must be at least 1, and max-definitions at least %d", serverShare)
	}
	if c.ServerPort > 65535 {
		return errors.New("server-port must be below 65536")
	}
	for i := range c.Servers {
		if _, err := diff.NewMatcher(c.Servers[i].Volatile); err != nil {
			return fmt.Errorf("server rule %d (%s): %w", i+1, c.Servers[i].Match, err)
		}
	}
	_, err := policy.Compile(c.Servers)
	return err
}

// Names returns the sensor and the instance, each the host's name unless it was given.
func (c *Config) Names() (sensor, instance string) {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	or := func(given string) string {
		if given == "" {
			given = host
		}
		return capText(given, maxLabel)
	}
	return or(c.Sensor), or(c.Instance)
}
