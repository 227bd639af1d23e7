package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"mcptap/baseline/policy"
	"mcptap/internal/config"
)

func load(t testing.TB, file string, args ...string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mcptap.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	loader, flags := config.NewLoader(), pflag.NewFlagSet("test", pflag.ContinueOnError)
	loader.SharedFlags(flags)
	loader.Flags(flags, func(c *config.Config) []any { return []any{c} })
	if err := flags.Parse(append(args, "--config", path)); err != nil {
		return nil, err
	}
	return loader.Load()
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	t.Setenv("MCPTAP_SERVER_NAME", "variable")
	t.Setenv("MCPTAP_SENSOR", "variable")
	cfg, err := load(t, "server-name: file\nsensor: file\ninstance: file\n", "--server-name", "flag", "--definitions=false")
	if err != nil {
		t.Fatal(err)
	}
	p := cfg.Tracking
	if diff := cmp.Diff([]any{"flag", "variable", "file", false, 10_000}, []any{p.ServerName, p.Sensor, p.Instance, p.Definitions, p.MaxTools}); diff != "" {
		t.Error(diff)
	}
}

func TestAFileReadsAsPeopleSaveIt(t *testing.T) {
	const clean = "deploy_version: 1.10\n\nservers:\n  - match: a/*\n    deploy_version: 2.0\n    dynamic: true\n    volatile: [title]\n    expires: 2027-03-31\n"
	want := []policy.Rule{{Match: "a/*", DeployVersion: "2.0", Dynamic: true, Volatile: []string{"title"}, Expires: policy.Date{Time: time.Date(2027, 3, 31, 0, 0, 0, 0, time.UTC)}}}
	for name, file := range map[string]string{
		"clean":        clean,
		"Windows":      "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"other keys":   strings.NewReplacer("deploy_version", "Deploy-Version", "servers", "SERVERS").Replace(clean),
		"other values": strings.NewReplacer("true", "yes", "[title]", "title", "2027-03-31", `"2027-03-31"`).Replace(clean),
		"documents":    "---\n# nothing\n---\n" + clean + "state:\n",
	} {
		cfg, err := load(t, file)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, cfg.Tracking.Servers); diff != "" || cfg.Tracking.DeployVersion != "1.10" {
			t.Errorf("%s: version %q, %s", name, cfg.Tracking.DeployVersion, diff)
		}
	}
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"state: x\nserver_nmae: y\n":                `line 2: unknown key "server_nmae"; the nearest is "server_name"`,
		"servers:\n- match: a\n  dinamic: true\n":   `line 3: unknown key "dinamic"; the nearest is "dynamic"`,
		"servers:\n- match: a\n  version: 2\n":      `line 3: version can only be "uninformative"`,
		"servers:\n- owner: a\n":                    "line 2: a rule needs match",
		"servers:\n- match: https://a/mcp\n":        "line 2: match \"https://a/mcp\" has a scheme",
		"servers:\n- match: a\n  expires: 3/4/27\n": "line 3: expires takes a date such as",
		"servers:\n  match: a\n":                    "line 2: expected a list",
		"state: x\nState: y\n":                      "line 2: state is already set on line 1",
		"max-tools: many\n":                         `line 1: max-tools: "many" is not a whole number`,
		"hec_token: hunter2\n":                      "line 1: hec-token is a secret: set MCPTAP_HEC_TOKEN",
		"state: x\nsensor:\u00a0y\ninstance: z\n":   "a no-break space",
		"just text\n":                               `line 1: expected "key: value"`,
	} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %s", file, err, want)
		}
	}
}

func TestASecretHasNoFlag(t *testing.T) {
	if _, err := load(t, "", "--hec-token", "x"); err == nil || !strings.Contains(err.Error(), "unknown flag") {
		t.Errorf("got %v", err)
	}
}
