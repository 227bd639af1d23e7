package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"mcptap/internal/config"
)

func TestNoSlipSwitchesEnforcementOff(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mcptap.yaml")
	t.Setenv("MCPTAP_CONFIG", path)
	for _, c := range []struct {
		file, variable string
		on, faulty     bool
	}{
		{"enforce: true", "", true, false},
		{"enforce: true", "off", false, false},
		{"", "ture", true, true},
		{"enforce: ture", "", true, true},
		{"sensr: a\nEnforce: yes", "", true, true},
		{"servers: [\r\n\"enforce\": true\r\n", "", true, true},
		{"sensr: a\nenforce: false", "", false, true},
		{"sensr: a\n# enforce: true", "", false, true},
	} {
		t.Setenv("MCPTAP_ENFORCE", c.variable)
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		if cfg, err := config.NewLoader().Load(); cfg.Inline.Enforce != c.on || (err != nil) != c.faulty {
			t.Errorf("%+v: enforce is %t, with error %v", c, cfg.Inline.Enforce, err)
		}
	}
}
