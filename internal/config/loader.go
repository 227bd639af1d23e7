package config

import (
	"cmp"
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
		if s.isSecret() || s.typeName() == "" || slices.Contains(sharedKeys, s.key) != shared || flags.Lookup(s.key) != nil {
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

// Set only keeps the text, so that a bad value is a fault like one in a variable or the file.
func (f flagValue) Set(text string) error {
	earlier, repeated := f.typed[f.key]
	if repeated && f.typeName() == "list" {
		text = earlier + "," + text
	}
	f.typed[f.key] = text
	return nil
}

// Load is LoadValid for a command that any fault stops.
// With an error it still returns the settings that could be read, so that a sidecar finds its admin address.
func (l *Loader) Load() (*Config, error) {
	cfg, faults, err := l.LoadValid()
	return cfg, errors.Join(err, faults.Err())
}

// LoadValid returns the defaults, under the file, under the variables, under the flags.
// It leaves out each bad setting and returns a fault for it. The error is for a named file that cannot be read.
func (l *Loader) LoadValid() (*Config, Faults, error) {
	given := Default()
	all := settings(&given)
	faults, err := l.applyFile(all)
	for _, s := range all {
		faults = append(faults, applyVariable(s)...)
		text, typed := l.typed[s.key]
		if typed {
			faults = append(faults, applyText(s, "--"+s.key, text)...)
		}
	}
	cfg, invalid := keepValid(&given)
	return cfg, append(faults, invalid...), err
}

func (l *Loader) applyFile(all []setting) (Faults, error) {
	path := cmp.Or(l.path, os.Getenv("MCPTAP_CONFIG"))
	if path == "" {
		return nil, nil
	}
	faults, err := readFile(path, all)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return faults, nil
}

func applyVariable(s setting) Faults {
	var faults Faults
	text := os.Getenv(s.variable())
	if text != "" {
		faults = applyText(s, s.variable(), text)
	}
	if s.onInDoubt {
		faults = append(faults, applyMisspeltVariables(s)...)
	}
	return faults
}

// applyText sets a value that came under the given name, which is a flag's or a variable's.
func applyText(s setting, name, text string) Faults {
	err := s.set(text)
	if err != nil {
		return Faults{{Setting: name, Err: fmt.Errorf("%s: %w", name, err)}}
	}
	return nil
}
