package config

import (
	"fmt"
	"os"
	"strings"

	"mcptap/baseline/policy"
)

// ExpandPath puts the home directory in place of a leading ~, since no shell reads a YAML file or an editor's JSON.
// It refuses what else a shell would have expanded there, which would name another place in each working directory.
func ExpandPath(path string) (string, error) {
	first := path
	end := strings.IndexAny(path, "/"+string(os.PathSeparator))
	if end >= 0 {
		first = path[:end]
	}
	rest := path[len(first):]
	switch {
	case first == "~":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%q needs a home directory: %w", path, err)
		}
		return home + rest, nil
	case strings.HasPrefix(first, `~\`), strings.HasPrefix(first, "~") && rest != "", policy.HasVariable(first):
		return "", fmt.Errorf("%q starts with something that mcptap does not expand; start it with ~/ or write it in full", path)
	}
	return path, nil
}
