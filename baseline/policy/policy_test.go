package policy_test

import (
	"testing"
	"time"

	"mcptap/baseline/policy"
)

func TestANameMeansTheSameInEitherNormalForm(t *testing.T) {
	const composed, decomposed = "caf\u00e9", "cafe\u0301"
	forms := []string{composed, decomposed}
	for _, written := range forms {
		given := []policy.Rule{
			{Match: written + "/*", Owner: "platform"},
			{Match: "caf?", Name: written + " alias"},
		}
		rules, err := policy.Compile(given)
		if err != nil {
			t.Fatal(err)
		}
		if given[0].Match != written+"/*" {
			t.Error("Compile changed its caller's rules")
		}
		now := time.Now()
		for _, seen := range forms {
			if rules.For(now, seen+"/mcp").Owner == "" || rules.Named(now, seen+"/mcp").Owner == "" {
				t.Errorf("match %+q misses %+q", written, seen)
			}
			if rules.For(now, seen).Name != composed+" alias" || rules.Named(now, seen+" alias").Name != composed+" alias" {
				t.Errorf("name %+q is not found composed for %+q", written, seen)
			}
		}
	}
}

func TestAnUnexpandedVariableIsNoVersion(t *testing.T) {
	for version, refused := range map[string]bool{
		"${TAG}":                   true,
		"notes:${TAG:-latest}":     true,
		"v$TAG":                    true,
		"$(TAG)":                   true,
		"%TAG%":                    true,
		"{{ .Values.tag }}":        true,
		"${{ github.sha }}":        true,
		"1.4.0+build.5":            false,
		"notes@sha256:0a1b":        false,
		"pkg:npm/%40scope%2Fa@1.0": false,
	} {
		_, err := policy.Compile([]policy.Rule{{Match: "*", DeployVersion: version}})
		if (err != nil) != refused {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
