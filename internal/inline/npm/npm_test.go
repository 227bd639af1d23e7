//go:build unix

package npm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcptap/internal/inline/npm"
	"mcptap/internal/must"
)

func TestVersion(t *testing.T) {
	root := t.TempDir()
	write := func(path, text string) {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
		must.Succeed(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o700))
	}
	install := func(dir, name, version string) {
		write(dir+"/node_modules/"+name+"/package.json", `{"name":"`+name+`","version":"`+version+`"}`)
		write(dir+"/node_modules/"+name+"/dist/index.js", "")
	}
	write("usr/bin/node", "")
	write("usr/bin/npx", "")
	write("checkout/package.json", `{"name":"linked","version":"9.0.0"}`)
	install("usr/lib", "@acme/global", "2.0.0")
	install("usr/lib", "tsx", "4.0.0")
	install("usr/lib", "@acme/local", "0.1.0")
	install("project", "@acme/local", "1.0.0")
	// npm names this directory for the specification that it was asked to run.
	install("home/.npm/_npx/5b2dd62b9d0bddd4", "@modelcontextprotocol/server-everything", "3.0.0")
	must.Succeed(t, os.Symlink("../lib/node_modules/@acme/global/dist/index.js", filepath.Join(root, "usr/bin/acme")))
	must.Succeed(t, os.Symlink("../lib/node_modules/tsx/dist/index.js", filepath.Join(root, "usr/bin/tsx")))
	must.Succeed(t, os.Symlink("../../checkout", filepath.Join(root, "project/node_modules/linked")))
	t.Chdir(filepath.Join(root, "project"))
	t.Setenv("PATH", filepath.Join(root, "usr/bin"))
	t.Setenv("HOME", filepath.Join(root, "home"))
	for _, key := range []string{"cache", "prefix", "userconfig"} {
		t.Setenv("npm_config_"+key, "")
		t.Setenv("NPM_CONFIG_"+strings.ToUpper(key), "")
	}

	for command, want := range map[string]string{
		"acme --port 1": "2.0.0",
		"node --no-warnings node_modules/@acme/local/dist/index.js": "1.0.0",
		"npx -y @acme/local":                             "1.0.0",
		"npx @acme/global":                               "2.0.0",
		"npx -y @acme/local@1.2.3 dir":                   "1.2.3",
		"npx -y @modelcontextprotocol/server-everything": "3.0.0",

		"npx -y @modelcontextprotocol/server-everything@latest": "",
		"npx -y @acme/local@latest":                             "",
		"npx -p @acme/local other":                              "",
		"npx -y mcp-remote@1.0.0 https://mcp.example.com":       "",
		"npx linked":    "",
		"npx ./local":   "",
		"tsx server.ts": "",
		"node -r node_modules/@acme/local/dist/index.js server.js": "",
		"node":    "",
		"missing": "",
	} {
		if got := npm.Version(strings.Fields(command)); got != want {
			t.Errorf("%s: %q, not %q", command, got, want)
		}
	}
}
