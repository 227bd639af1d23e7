package npm

import (
	"cmp"
	"crypto/sha512"
	"encoding/hex"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

var (
	// registrySpec leaves out paths, URLs and aliases.
	registrySpec = regexp.MustCompile(`^((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]+))?$`)
	exactVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(-[\w.-]+)?$`)
	movesFiles   = regexp.MustCompile(`(?m)^\s*(cache|prefix)\s*=`)
)

// npx looks where npx does: in the project, among the global packages, and in its cache.
func npx(program string, args []string) manifest {
	spec := packageOf(args)
	parts := registrySpec.FindStringSubmatch(spec)
	if parts == nil {
		return manifest{}
	}
	name, wanted := parts[1], parts[2]
	if exactVersion.MatchString(wanted) {
		// npx runs this version or nothing.
		return manifest{name, wanted}
	}
	project := projectDir()
	if wanted == "" {
		if bin := filepath.Join(project, "node_modules", ".bin", name); exists(bin) {
			return owner(bin)
		}
		if local := filepath.Join(project, "node_modules", name); exists(local) {
			return owner(local)
		}
	}
	home, _ := os.UserHomeDir()
	if read(project).Name == name || moved(filepath.Join(project, ".npmrc")) || moved(cmp.Or(setting("userconfig"), filepath.Join(home, ".npmrc"))) {
		return manifest{}
	}
	cache, global := filepath.Join(home, ".npm"), filepath.Join(cmp.Or(setting("prefix"), filepath.Dir(filepath.Dir(program))), "lib")
	if runtime.GOOS == "windows" {
		cache, global = filepath.Join(os.Getenv("LOCALAPPDATA"), "npm-cache"), cmp.Or(setting("prefix"), filepath.Join(os.Getenv("APPDATA"), "npm"))
	}
	sum := sha512.Sum512([]byte(spec))
	return unanimous(name, project, global, filepath.Join(cmp.Or(setting("cache"), cache), "_npx", hex.EncodeToString(sum[:8])))
}

// unanimous gives nothing for copies that differ, since only the registry knows which of them npx chose.
func unanimous(name string, roots ...string) (agreed manifest) {
	for _, root := range roots {
		dir := filepath.Join(root, "node_modules", name)
		if !exists(dir) {
			continue
		}
		found := owner(dir)
		if found.Version == "" || agreed.Version != "" && found != agreed {
			return manifest{}
		}
		agreed = found
	}
	return agreed
}

// packageOf returns the package that npx is asked for, unless an option may change what that means.
func packageOf(args []string) string {
	for _, arg := range args {
		switch arg {
		case "-y", "--yes", "--no", "--no-install", "-q", "--quiet", "-s", "--silent", "--offline", "--prefer-offline", "--prefer-online", "--":
		default:
			return arg
		}
	}
	return ""
}

// projectDir returns the nearest directory that npm takes for a project's.
func projectDir() string {
	start, _ := os.Getwd()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "package.json")) || exists(filepath.Join(dir, "node_modules")) {
			return dir
		}
	}
	return start
}

func setting(key string) string {
	return cmp.Or(os.Getenv("npm_config_"+key), os.Getenv("NPM_CONFIG_"+strings.ToUpper(key)))
}

// moved reports whether a configuration file puts packages where they are not looked for.
func moved(npmrc string) bool {
	data, _ := os.ReadFile(npmrc)
	return movesFiles.Match(data)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
