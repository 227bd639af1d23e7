package config

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"
)

// Loader remembers the flags as they were typed, so that a reload lays them over the file again.
type Loader struct {
	path  string
	typed map[string]string
}

// NewLoader returns a loader that has seen no flag.
func NewLoader() *Loader { return &Loader{typed: map[string]string{}} }

// SharedFlags adds the flags that every command takes.
func (l *Loader) SharedFlags(flags *pflag.FlagSet) {
	flags.StringVar(&l.path, "config", "", "YAML file with any of these settings, and the per-server rules")
	defaults := Default()
	l.add(flags, settings(&defaults), true)
}

// Flags adds the further flags of the sections that pick chooses, each a pointer into the Config that it is given.
func (l *Loader) Flags(flags *pflag.FlagSet, pick func(*Config) []any) {
	defaults := Default()
	for _, section := range pick(&defaults) {
		l.add(flags, settings(section), false)
	}
}

func (l *Loader) add(flags *pflag.FlagSet, all []setting, shared bool) {
	sharedKeys := []string{
		"state", "baseline", "output", "keylog", "server-name", "deploy-version",
		"hec-url", "kafka-brokers", "kafka-topic", "elastic-url", "log-level",
	}
	flags.SortFlags = false
	for _, s := range all {
		if s.secret || s.typeName() == "" || slices.Contains(sharedKeys, s.key) != shared || flags.Lookup(s.key) != nil {
			continue
		}
		if flag := flags.VarPF(flagValue{s, l.typed}, s.key, "", s.help); s.typeName() == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

type flagValue struct {
	setting
	typed map[string]string
}

func (f flagValue) String() string { return f.text() }
func (f flagValue) Type() string   { return f.typeName() }

// Set tries the value on a throwaway Config, so that a bad one is refused along with the flag's name.
func (f flagValue) Set(text string) error {
	if earlier, repeated := f.typed[f.key]; repeated && f.typeName() == "list" {
		text = earlier + "," + text
	}
	f.typed[f.key] = text
	return f.set(text)
}

// Load returns the defaults, under the file, under the variables, under the flags.
// With an error it still returns the settings that could be read, so that a sidecar finds its admin address.
func (l *Loader) Load() (*Config, error) {
	cfg := Default()
	all := settings(&cfg)
	path := l.path
	if path == "" {
		path = os.Getenv("MCPTAP_CONFIG")
	}
	var faults error
	if path != "" {
		faults = readFile(path, all)
	}
	for _, s := range all {
		if text := os.Getenv(s.variable()); text != "" {
			if err := s.set(text); err != nil {
				faults = errors.Join(faults, fmt.Errorf("%s: %w", s.variable(), err))
			}
		}
		if text, typed := l.typed[s.key]; typed {
			if err := s.set(text); err != nil {
				faults = errors.Join(faults, fmt.Errorf("--%s: %w", s.key, err))
			}
		}
	}
	if faults != nil {
		return &cfg, faults
	}
	return &cfg, cfg.Validate()
}
