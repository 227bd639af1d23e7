package config

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func setHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	return home
}

func TestEveryTextSettingIsKnownToBeAPathOrNot(t *testing.T) {
	notPaths := strings.Fields(`log-level fail-on sensor instance server-name deploy-version output-format hec-url hec-index
		hec-environment-index hec-proxy kafka-brokers kafka-topic kafka-format kafka-compression kafka-sasl kafka-username
		kafka-baseline-topic kafka-group kafka-findings-topic elastic-url elastic-cloud-id elastic-username elastic-namespace
		elastic-proxy splunk-url interface vxlan-listen ports admin-listen listen upstream allowed-hosts allowed-origins
		hec-fingerprint elastic-fingerprint splunk-fingerprint
		kafka-oauth-token-url kafka-oauth-client-id kafka-oauth-scopes kafka-oauth-extensions`)
	for _, s := range settings(new(Default())) {
		isText := s.typeName() == "string" || s.typeName() == "list"
		if isText && !s.isSecret() && s.path == slices.Contains(notPaths, s.key) {
			t.Errorf(`%s needs either the tag unit:"path" or a place in this test's list`, s.key)
		}
	}
}

func TestTildeIsHomeFromEverySource(t *testing.T) {
	home := setHome(t)
	for i, s := range settings(new(Default())) {
		if !s.path {
			continue
		}
		for _, source := range []string{"flag", "variable", "file"} {
			t.Run(s.key+" in a "+source, func(t *testing.T) {
				loader := NewLoader()
				flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
				loader.SharedFlags(flags)
				loader.Flags(flags, func(c *Config) []any { return []any{c} })
				var args []string
				var file string
				switch source {
				case "flag":
					args = []string{"--config=~/c.yaml", "--" + s.key + "=~/x"}
				case "variable":
					t.Setenv(s.variable(), "~/x")
				case "file":
					t.Setenv("MCPTAP_CONFIG", "~/c.yaml")
					file = s.key + ": ~/x"
				}
				err := os.WriteFile(filepath.Join(home, "c.yaml"), []byte(file), 0o600)
				if err != nil {
					t.Fatal(err)
				}
				err = flags.Parse(args)
				if err != nil {
					t.Fatal(err)
				}
				cfg, err := loader.Load()
				got := settings(cfg)[i].text()
				if err != nil || got != home+"/x" {
					t.Errorf("got %q and error %v", got, err)
				}
			})
		}
	}
}

func TestExpandPath(t *testing.T) {
	const refused = ""
	home := setHome(t)
	backslash := refused
	if runtime.GOOS == "windows" {
		backslash = home + `\x`
	}
	for path, want := range map[string]string{
		"~":           home,
		"~/a/b":       home + "/a/b",
		`~\x`:         backslash,
		"-":           "-",
		"./~/a":       "./~/a",
		"~draft.json": "~draft.json",
		"/data/$old":  "/data/$old",
		"~alice/a":    refused,
		"${HOME}/a":   refused,
		`%APPDATA%\a`: refused,
	} {
		got, err := ExpandPath(path)
		if got != want || (err != nil) != (want == refused) {
			t.Errorf("%s: got %q and error %v", path, got, err)
		}
	}
	t.Setenv("HOME", "")
	t.Setenv("USERPROFILE", "")
	got, err := ExpandPath("~/a")
	if err == nil {
		t.Errorf("with no home, got %q", got)
	}
}
