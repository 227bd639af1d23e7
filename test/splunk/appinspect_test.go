package splunk_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"mcptap/internal/must"
	"mcptap/splunk"
	"mcptap/test/services"
)

func TestAppInspectPassesTheAppForSplunkCloud(t *testing.T) {
	program, err := exec.LookPath("splunk-appinspect")
	if err != nil {
		services.Missing(t, "splunk-appinspect is not on the PATH")
	}
	dir := t.TempDir()
	var archive bytes.Buffer
	must.Succeed(t, splunk.Package(&archive))
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "mcptap.tgz"), archive.Bytes(), 0o600))

	cmd := exec.CommandContext(t.Context(), program, "inspect", "mcptap.tgz", "--mode", "precert", "--included-tags", "cloud", "--output-file", "report.json")
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var report struct {
		Summary map[string]int `json:"summary"`
	}
	must.Succeed(t, json.Unmarshal(must.Get(os.ReadFile(filepath.Join(dir, "report.json"))), &report))
	t.Log(report.Summary)
	// A package that AppInspect cannot open skips its checks and fails few.
	if s := report.Summary; s["error"]+s["failure"]+s["future_failure"] > 0 || s["success"] < 100 {
		t.Errorf("%s", output)
	}
}
