// Package npm finds the version of the installed npm package that a command runs.
package npm

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Version returns the version of the package that a command runs, or nothing unless it is certain.
// Call it once the server has spoken, since npx installs first.
func Version(args []string) string {
	program, err := exec.LookPath(args[0])
	if err != nil {
		return ""
	}
	var found manifest
	switch strings.ToLower(strings.TrimSuffix(filepath.Base(program), filepath.Ext(program))) {
	case "npx":
		found = npx(program, args[1:])
	case "node", "nodejs":
		found = owner(script(args[1:]))
	default:
		found = owner(program)
	}
	if runsOthers(found.Name) {
		return ""
	}
	return found.Version
}

// runsOthers reports whether a package is a launcher or a bridge, whose version says nothing of the tools that it serves.
func runsOthers(name string) bool {
	return slices.Contains([]string{
		"npm", "pnpm", "@pnpm/exe", "yarn", "corepack", "bun", "deno", "node", "tsx", "ts-node", "vite-node", "jiti", "nodemon",
		"cross-env", "env-cmd", "dotenv-cli", "@dotenvx/dotenvx", "envmcp",
		"mcp-remote", "mcp-proxy", "supergateway", "@smithery/cli", "fastmcp",
	}, name)
}

// script returns the file that node runs, unless an option comes first that might take it as its value.
func script(args []string) string {
	for _, arg := range args {
		switch {
		case !strings.HasPrefix(arg, "-"):
			return arg
		case !strings.Contains(arg, "=") && !strings.HasPrefix(arg, "--no-") && !strings.HasPrefix(arg, "--enable-"):
			return ""
		}
	}
	return ""
}

type manifest struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// read returns the zero manifest for a directory that is no package.
func read(dir string) (m manifest) {
	data, err := os.ReadFile(filepath.Join(dir, "package.json"))
	if err != nil || json.Unmarshal(data, &m, jsontext.AllowDuplicateNames(true)) != nil {
		return manifest{}
	}
	return m
}

// owner returns the package under node_modules that a file belongs to. A linked checkout has none, since it changes under one version.
func owner(file string) manifest {
	path, err := filepath.Abs(file)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	const modules = "/node_modules/"
	path = filepath.ToSlash(path)
	at := strings.LastIndex(path, modules)
	if file == "" || err != nil || at < 0 {
		return manifest{}
	}
	at += len(modules)
	parts, length := strings.Split(path[at:], "/"), 1
	if strings.HasPrefix(parts[0], "@") {
		length = min(2, len(parts))
	}
	return read(path[:at] + strings.Join(parts[:length], "/"))
}
