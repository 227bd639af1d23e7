package config

import (
	"fmt"
	"reflect"
	"strings"
)

// Changed returns the keys whose values differ between two configurations, or two copies of one section.
func Changed[Section any](before, after *Section) []string {
	var keys []string
	for _, s := range changed(before, after) {
		keys = append(keys, s.key)
	}
	return keys
}

func changed(before, after any) []setting {
	var differing []setting
	was := settings(before)
	for i, s := range settings(after) {
		if !reflect.DeepEqual(was[i].field.Interface(), s.field.Interface()) {
			differing = append(differing, s)
		}
	}
	return differing
}

// Describe returns a line for each setting that differs from its default, with no secret in it.
func (c *Config) Describe() string {
	var lines strings.Builder
	defaults := Default()
	for _, s := range changed(&defaults, c) {
		value := s.text()
		switch {
		case s.typeName() == "":
			value = fmt.Sprintf("(a list of %d)", s.field.Len())
		case value == "":
			value = fmt.Sprintf("%#v", s.field.Interface())
		}
		fmt.Fprintf(&lines, "%s: %s\n", s.key, value)
	}
	return lines.String()
}
