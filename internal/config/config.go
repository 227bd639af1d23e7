// Package config gathers every stage's settings from a YAML file, MCPTAP_* variables and flags.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/internal/admin"
	"mcptap/internal/capture/source"
	"mcptap/internal/engine"
	"mcptap/internal/inline/proxy"
	"mcptap/internal/judge"
)

// Config is the whole configuration, with one section for each package that has settings.
type Config struct {
	State    string `key:"state" unit:"path" help:"Directory for the baseline store and the spool"`
	LogLevel string `key:"log-level" help:"debug, info, warn or error"`
	Exit     Exit
	Inline   Inline
	engine.Config
	Source source.Config
	Admin  admin.Config
	Proxy  proxy.Config
	Judge  judge.Config
}

// Inline holds what wrap and proxy share.
type Inline struct {
	Enforce bool `key:"enforce" doubt:"on" help:"Withhold drifted tools from listings, and deny calls to them"`
}

// Exit says which findings make a command fail.
type Exit struct {
	FailOn string `key:"fail-on" help:"Exit with status 2 if a finding routes at least to review, or to page"`
}

// Route returns the quietest route that fails, and nothing if none does.
func (e Exit) Route() baseline.Route { return baseline.Route(strings.ToLower(e.FailOn)) }

// Default returns the settings that hold when nothing is given.
func Default() Config {
	return Config{
		LogLevel: "info",
		Config:   engine.DefaultConfig(),
		Source:   source.DefaultConfig(),
		Proxy:    proxy.DefaultConfig(),
		Judge:    judge.DefaultConfig(),
	}
}

// Level returns the log level, and info for a bad one, so that no slip silences the log.
func (c *Config) Level() zerolog.Level {
	level, err := zerolog.ParseLevel(c.LogLevel)
	if err != nil || level < zerolog.DebugLevel || level > zerolog.ErrorLevel {
		return zerolog.InfoLevel
	}
	return level
}

// Validate checks what no single value can show.
func (c *Config) Validate() error {
	if !strings.EqualFold(c.LogLevel, c.Level().String()) {
		return fmt.Errorf("log-level %q is not debug, info, warn or error", c.LogLevel)
	}
	if route := c.Exit.Route(); route != "" && route != baseline.Review && route != baseline.Page {
		return fmt.Errorf("fail-on %q is neither review nor page", c.Exit.FailOn)
	}
	return errors.Join(
		c.Config.Validate(),
		c.Source.Validate(),
		c.Admin.Validate(),
	)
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
		return ExpandPath(dir)
	}
	if runtime.GOOS == "windows" || runtime.GOOS == "darwin" {
		return os.UserConfigDir()
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
