package config

import "strings"

// WithoutSecrets returns an environment less every MCPTAP_* variable, since even a misspelt one may hold a secret.
// It ignores letter case, as Windows does. The result is never nil, which would give a child the whole environment.
func WithoutSecrets(environment []string) []string {
	kept := []string{}
	for _, entry := range environment {
		if !strings.HasPrefix(strings.ToUpper(entry), variablePrefix) {
			kept = append(kept, entry)
		}
	}
	return kept
}
