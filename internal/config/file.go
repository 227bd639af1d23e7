package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// readFile applies a YAML file, whose keys are the flags' names with hyphens or underscores, in any letter case.
func readFile(path string, all []setting) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		if err = decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = apply(document.Content[0], all)
		}
		if err != nil {
			salvage(data, all)
			return fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
		}
	}
}

// salvage finds in a faulty file's text, outside its comments, the switches that are on when in doubt.
func salvage(data []byte, all []setting) {
	for _, s := range all {
		if !s.onInDoubt {
			continue
		}
		if found := regexp.MustCompile(`(?im)^[^#\n]*\b` + s.key + `["' \t]*[:=]\W*(\w*)`).FindSubmatch(data); found != nil {
			// The file's first fault is the one that is reported.
			_ = s.set(string(found[1]))
		}
	}
}

func apply(root *yaml.Node, all []setting) error {
	names := make([]string, len(all))
	for i, s := range all {
		names[i] = s.key
	}
	return eachKey(root, names, func(i int, value *yaml.Node) error {
		s := all[i]
		switch {
		case s.secret:
			return fmt.Errorf("line %d: %s is a secret: set %s, or name a file in %s-file", value.Line, s.key, s.variable(), s.key)
		case s.typeName() == "":
			return decodeRecords(value, s.field)
		}
		return decodeSetting(value, s)
	})
}

func decodeSetting(value *yaml.Node, s setting) error {
	text := value.Value
	if value.Kind != yaml.ScalarNode {
		var items []string
		if s.typeName() != "list" || value.Decode(&items) != nil {
			return fmt.Errorf("line %d: %s takes a %s", value.Line, s.key, s.typeName())
		}
		text = strings.Join(items, ",")
	}
	if err := s.set(text); err != nil {
		return fmt.Errorf("line %d: %s: %w", value.Line, s.key, err)
	}
	return nil
}

// decodeRecords appends to a slice of structs, such as the per-server rules, as strictly as it reads the top level.
func decodeRecords(list *yaml.Node, slice reflect.Value) error {
	if list.Kind != yaml.SequenceNode {
		return fmt.Errorf("line %d: expected a list, with each item behind a dash", list.Line)
	}
	var names []string
	for field := range slice.Type().Elem().Fields() {
		names = append(names, field.Tag.Get("yaml"))
	}
	for _, item := range list.Content {
		record := reflect.New(slice.Type().Elem())
		err := eachKey(item, names, func(i int, value *yaml.Node) error {
			field := record.Elem().Field(i)
			if field.Kind() == reflect.Slice && value.Kind == yaml.ScalarNode {
				value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{value}, Line: value.Line}
			}
			if value.Decode(field.Addr().Interface()) != nil {
				return fmt.Errorf("line %d: %s takes %s", value.Line, names[i], example(field))
			}
			return nil
		})
		if err != nil {
			return err
		}
		if checked, ok := record.Interface().(interface{ Validate() error }); ok {
			if err := checked.Validate(); err != nil {
				return fmt.Errorf("line %d: %w", item.Line, err)
			}
		}
		slice.Set(reflect.Append(slice, record.Elem()))
	}
	return nil
}

func example(field reflect.Value) string {
	switch field.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list of text"
	case reflect.Struct:
		return "a date such as 2027-03-31"
	}
	return "text"
}

// eachKey visits the values of a mapping by their index in names, and refuses an unknown or repeated key.
func eachKey(mapping *yaml.Node, names []string, visit func(int, *yaml.Node) error) error {
	if mapping.Tag == "!!null" {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: expected \"key: value\"", mapping.Line)
	}
	lines := map[int]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		i := slices.IndexFunc(names, func(name string) bool { return fold(name) == fold(key.Value) })
		if i < 0 {
			return fmt.Errorf("line %d: unknown key %q; the nearest is %q", key.Line, key.Value, nearest(key.Value, names))
		}
		if line, repeated := lines[i]; repeated {
			return fmt.Errorf("line %d: %s is already set on line %d", key.Line, names[i], line)
		}
		lines[i] = key.Line
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		if value.Tag == "!!null" {
			continue
		}
		if err := visit(i, value); err != nil {
			return err
		}
	}
	return nil
}

func fold(key string) string { return strings.ReplaceAll(strings.ToLower(key), "_", "-") }

// nearest answers in the spelling that the file uses.
func nearest(key string, names []string) string {
	name := slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(fold(key), fold(a)) - levenshtein.ComputeDistance(fold(key), fold(b))
	})
	if strings.Contains(key, "_") {
		return strings.ReplaceAll(name, "-", "_")
	}
	return name
}
