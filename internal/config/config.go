// Package config gathers every stage's settings from a YAML file, MCPTAP_* variables and flags.
package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rs/zerolog"

	"mcptap/internal/pipeline"
	"mcptap/splunk"
)

// Config is the whole configuration, with one section for each package that has settings.
type Config struct {
	State    string `key:"state" help:"Directory for the baseline store and the spool"`
	Baseline string `key:"baseline" help:"Baseline file to load, and to follow as it changes"`
	LogLevel string `key:"log-level" help:"debug, info, warn or error"`

	Pipeline pipeline.Config
	Splunk   splunk.Config
}

// Default returns the settings that hold when nothing is given.
func Default() Config {
	return Config{
		LogLevel: "info",
		Pipeline: pipeline.DefaultConfig(),
		Splunk:   splunk.DefaultConfig(),
	}
}

// Validate checks what no single value can show.
func (c *Config) Validate() error {
	if _, err := zerolog.ParseLevel(c.LogLevel); err != nil {
		return fmt.Errorf("log-level %q is not debug, info, warn or error", c.LogLevel)
	}
	return nil
}

// StateDir returns the state directory that was given, or else the user's own.
func (c *Config) StateDir() (string, error) {
	if c.State != "" {
		return c.State, nil
	}
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("no state directory, so give --state: %w", err)
	}
	return filepath.Join(base, "mcptap"), nil
}

func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return dir, nil
	}
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
