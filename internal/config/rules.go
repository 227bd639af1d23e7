package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"mcptap/baseline/policy"
)

// readRules returns the rules that have a good match, each without its bad keys.
func (r *fileReader) readRules(key string, list *yaml.Node) []policy.Rule {
	if list.Kind != yaml.SequenceNode {
		r.report(list, key, errors.New("expected a list, with each item behind a dash"))
		return nil
	}
	var rules []policy.Rule
	for _, item := range list.Content {
		mapping := resolve(item)
		if mapping.Kind != yaml.MappingNode {
			r.report(item, "a server rule", errors.New(`expected "key: value"`))
			continue
		}
		rule, usable := r.readRule(mapping)
		if usable {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (r *fileReader) readRule(mapping *yaml.Node) (rule policy.Rule, usable bool) {
	var keys, badKeys []string
	for field := range reflect.TypeFor[policy.Rule]().Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	faultsBefore := len(r.faults)
	for i, value := range r.values(mapping, keys) {
		err := setRuleField(&rule, i, keys[i], value)
		if err != nil {
			r.report(value, "a server rule's "+keys[i], err)
			badKeys = append(badKeys, keys[i])
		}
	}
	if slices.Contains(badKeys, "match") {
		return rule, false
	}
	if len(r.faults) > faultsBefore && rule.Expires.IsZero() && hasKeyLike(mapping, "expires") {
		// A date that cannot be read has passed, or a slip would silence the server for ever.
		rule.Expires = policy.Date{Time: time.Unix(0, 0)}
	}
	err := rule.Validate()
	if err != nil {
		r.report(mapping, "a server rule", err)
	}
	return rule, err == nil
}

// setRuleField tries a value in a rule that has nothing else to fault, so that a bad value costs only its own key.
func setRuleField(rule *policy.Rule, index int, key string, value *yaml.Node) error {
	trial := policy.Rule{Match: "*"}
	field := reflect.ValueOf(&trial).Elem().Field(index)
	if field.Kind() == reflect.Slice && value.Kind == yaml.ScalarNode {
		value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{value}}
	}
	if value.Kind == yaml.MappingNode || value.Decode(field.Addr().Interface()) != nil {
		return fmt.Errorf("%s takes %s", key, example(field))
	}
	err := trial.Validate()
	if err != nil {
		return err
	}
	reflect.ValueOf(rule).Elem().Field(index).Set(field)
	return nil
}

// hasKeyLike reports whether a mapping gives a value to key or to a misspelling of it.
func hasKeyLike(mapping *yaml.Node, key string) bool {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if resembles(pair[0].Value, key) && !isNull(pair[1]) {
			return true
		}
	}
	return false
}

func example(field reflect.Value) string {
	switch field.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list of text"
	case reflect.Struct:
		return "a date such as 2027-03-31, or a time with its zone such as 2027-03-31T18:00:00Z"
	}
	return "text"
}
