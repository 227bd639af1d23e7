package config

import "reflect"

// Changed returns the keys whose values differ between two configurations, or two copies of one section.
func Changed[Section any](before, after *Section) []string {
	var keys []string
	now := settings(after)
	for i, was := range settings(before) {
		if !reflect.DeepEqual(was.field.Interface(), now[i].field.Interface()) {
			keys = append(keys, was.key)
		}
	}
	return keys
}
