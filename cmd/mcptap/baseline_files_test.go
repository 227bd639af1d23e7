package main

import (
	"os"
	"path/filepath"
	"testing"

	"mcptap/baseline/journal/store"
	"mcptap/internal/must"
)

func TestTildeIsHomeInExportAndImport(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	must.Succeed(t, must.Get(store.Open(filepath.Join(home, "state"))).Close())
	mcptap(t, 0, "baseline", "export", "--state", "~/state", "-o", "~/baseline.json")
	must.Get(os.Stat(filepath.Join(home, "baseline.json")))
	mcptap(t, 0, "baseline", "import", "--state", "~/state", "~/baseline.json")
}
