package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"mcptap/baseline/policy"
	"mcptap/internal/secret"
)

// fileReader applies one YAML file, and collects its faults.
type fileReader struct {
	path   string
	faults Faults
}

// readFile applies every good setting of a file, whose keys are the flags' names with hyphens or underscores.
func readFile(path string, all []setting) (Faults, error) {
	path, err := ExpandPath(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	documents, err := parseDocuments(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	reader := fileReader{path: path}
	for _, document := range documents {
		reader.applyDocument(document, all)
	}
	if len(reader.faults) == 0 {
		return nil, nil
	}
	for _, s := range all {
		if s.onInDoubt && mayTurnOn(&yaml.Node{Content: documents}, s.key) {
			s.field.SetBool(true)
		}
	}
	return reader.faults, nil
}

// parseDocuments returns the mapping of each document that is not empty.
func parseDocuments(data []byte) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var mappings []*yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return mappings, nil
		}
		if err != nil {
			return nil, syntaxError(err, data)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf(`line %d: expected "key: value"`, root.Line)
		}
		mappings = append(mappings, root)
	}
}

// syntaxError names the likely cause that an editor does not show.
func syntaxError(err error, data []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(message, "unknown anchor") {
		// The library quotes the value, which may be a password.
		return errors.New("a value starts with * and names no anchor; put it in quotes")
	}
	if bytes.ContainsAny(data, "\t\u00a0") {
		message += "; the file has a tab or a no-break space, and YAML needs plain spaces"
	}
	return errors.New(message)
}

// report records a fault at a node. Its name must hold no text from the file.
func (r *fileReader) report(at *yaml.Node, name string, err error) {
	r.faults = append(r.faults, Fault{
		Setting: fmt.Sprintf("%s on line %d", name, at.Line),
		Err:     fmt.Errorf("%s: line %d: %w", r.path, at.Line, err),
	})
}

func (r *fileReader) applyDocument(mapping *yaml.Node, all []setting) {
	var keys []string
	for _, s := range all {
		keys = append(keys, s.key)
	}
	for i, value := range r.values(mapping, keys) {
		s := all[i]
		rules, isRules := s.field.Addr().Interface().(*[]policy.Rule)
		if isRules {
			*rules = append(*rules, r.readRules(s.key, value)...)
			continue
		}
		err := applyValue(s, value)
		if err != nil {
			r.report(value, s.key, err)
		}
	}
}

func applyValue(s setting, value *yaml.Node) error {
	if s.isSecret() {
		return fmt.Errorf("%s is a secret: set %s, or name a file in %s-file", s.key, s.variable(), s.key)
	}
	text := value.Value
	if value.Kind != yaml.ScalarNode {
		var items []string
		if s.typeName() != "list" || value.Decode(&items) != nil {
			return fmt.Errorf("%s takes a %s", s.key, s.typeName())
		}
		text = strings.Join(items, ",")
	}
	err := s.set(text)
	if err != nil {
		return fmt.Errorf("%s: %w", s.key, err)
	}
	return nil
}

// values yields a mapping's values by the index of their key in keys, and reports each unknown or repeated key.
func (r *fileReader) values(mapping *yaml.Node, keys []string) iter.Seq2[int, *yaml.Node] {
	return func(yield func(int, *yaml.Node) bool) {
		lines := map[int]int{}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key := pair[0]
			i := slices.IndexFunc(keys, func(known string) bool { return fold(known) == fold(key.Value) })
			if i < 0 {
				// The key itself is not named, since it may be a pasted secret.
				meant := nearest(key.Value, keys)
				err := fmt.Errorf("unknown key %q; the nearest is %q", secret.Argument(key.Value), meant)
				r.report(key, "an unknown key (nearest: "+meant+")", err)
				continue
			}
			line, repeated := lines[i]
			if repeated {
				r.report(key, "a second "+keys[i], fmt.Errorf("%s is already set on line %d", keys[i], line))
				continue
			}
			lines[i] = key.Line
			value := resolve(pair[1])
			if !isNull(value) && !yield(i, value) {
				return
			}
		}
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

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
