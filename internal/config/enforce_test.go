package config_test

import (
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestNoSlipSwitchesEnforcementOff(t *testing.T) {
	for _, c := range []struct {
		file, variable string
		on, faulty     bool
	}{
		{"enforce: true", "", true, false},
		{"enforce: true", "off", false, false},
		{"", "ture", true, true},
		{"enforce: ture", "", true, true},
		{"enforce: [true]", "", true, true},
		{"sensr: a\nEnforce: yes", "", true, true},
		{"enforce: false\nenforce: true", "", true, true},
		{"sensr: a\n---\nenforce: true", "", true, true},
		{"enfroce: true", "", true, true},
		{"enforcement: strict", "", true, true},
		{"--enforce: true", "", true, true},
		{"{enforce:true}", "", true, true},
		{"wrap:\n  enforce: true", "", true, true},
		{"servers:\n- match: a\n  enforce: true", "", true, true},
		{"enfroce: false", "", false, true},
		{"sensr: a\nenforce: false", "", false, true},
		{"sensr: a\nenforce:", "", false, true},
		{"sensr: enforce\n# enforce: true", "", false, true},
	} {
		t.Setenv("MCPTAP_ENFORCE", c.variable)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(c.file)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range []string{c.file, utf16} {
			cfg, faults := loadValid(t, file)
			if cfg.Inline.Enforce != c.on || (len(faults) > 0) != c.faulty {
				t.Errorf("%q with variable %q: enforce is %t, with error %v", file, c.variable, cfg.Inline.Enforce, faults.Err())
			}
		}
	}
}

func TestOnlyAVariableLikeEnforceIsAFaultWhenUnknown(t *testing.T) {
	t.Setenv("MCPTAP_PORT", "tcp://192.0.2.1:9627")
	cfg, faults := loadValid(t, "")
	if cfg.Inline.Enforce || len(faults) > 0 {
		t.Errorf("enforce is %t, with error %v", cfg.Inline.Enforce, faults.Err())
	}
	t.Setenv("MCPTAP_ENFORCED", "true")
	cfg, faults = loadValid(t, "")
	if !cfg.Inline.Enforce || len(faults) != 1 {
		t.Errorf("enforce is %t, with error %v", cfg.Inline.Enforce, faults.Err())
	}
}
