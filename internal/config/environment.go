package config

import (
	"slices"
	"strings"
)

// WithoutSecrets returns an environment less the variables that hold mcptap's own secrets.
func WithoutSecrets(environment []string) []string {
	all := settings(new(Default()))
	return slices.DeleteFunc(slices.Clone(environment), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(all, func(s setting) bool { return s.secret && strings.EqualFold(s.variable(), name) })
	})
}
