package config_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/internal/config"
)

func TestAServerGetsNoVariableOfOurs(t *testing.T) {
	ours := []string{"MCPTAP_HEC_URL=a", "MCPTAP_HEC_TOKNE=b", "Mcptap_Upstream=c", "MCPTAP_STATE=d"}
	theirs := []string{"PATH=/bin", "MCPTAPE=e", "NOT_MCPTAP_STATE=f", "NAME=MCPTAP_STATE", `=C:=C:\`}
	if diff := cmp.Diff(theirs, config.WithoutSecrets(append(ours, theirs...))); diff != "" {
		t.Error(diff)
	}
	if config.WithoutSecrets(ours) == nil {
		t.Error("a nil environment makes a child inherit ours")
	}
}
