package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// resembles reports whether a name was probably meant as key, such as enfroce or enforcement for enforce.
func resembles(name, key string) bool {
	const slips = 2
	stem := key[:len(key)-1]
	return strings.Contains(fold(name), stem) || levenshtein.ComputeDistance(fold(name), key) <= slips
}

func isOff(text string) bool {
	on, err := parseSwitch(text)
	return err == nil && !on
}

// mayTurnOn reports whether anything under node may have been meant to turn a switch on, however misspelt or misplaced.
func mayTurnOn(node *yaml.Node, key string) bool {
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			value := resolve(pair[1])
			unset := fold(pair[0].Value) == key && isNull(value)
			if resembles(pair[0].Value, key) && !unset && !isOff(value.Value) {
				return true
			}
		}
	}
	return slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return mayTurnOn(child, key) })
}

// applyMisspeltVariables turns a switch on for a variable that resembles its own.
// Other unknown variables pass, since Kubernetes sets MCPTAP_PORT and the like for a service named mcptap.
func applyMisspeltVariables(s setting) Faults {
	var faults Faults
	for _, entry := range os.Environ() {
		name, text, _ := strings.Cut(entry, "=")
		key, ours := strings.CutPrefix(name, variablePrefix)
		if !ours || fold(key) == s.key || !resembles(key, s.key) || text == "" || isOff(text) {
			continue
		}
		s.field.SetBool(true)
		faults = append(faults, Fault{
			Setting: "a misspelt " + s.variable(),
			Err:     fmt.Errorf("unknown variable %s; the nearest is %s", name, s.variable()),
		})
	}
	return faults
}
