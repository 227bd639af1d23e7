package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// setting is one tagged field of a configuration struct, which is at once a flag, a key and a variable.
type setting struct {
	key, help     string
	secret, bytes bool
	// onInDoubt marks a switch that a slip in its value, or elsewhere in its file, must not turn off.
	onInDoubt bool
	field     reflect.Value
}

// settings returns the tagged fields of the struct that section points to, nested structs included.
func settings(section any) []setting {
	var all []setting
	for field, value := range reflect.ValueOf(section).Elem().Fields() {
		if key := field.Tag.Get("key"); key != "" {
			all = append(all, setting{
				key: key, help: field.Tag.Get("help"), field: value,
				secret: field.Tag.Get("secret") == "true", bytes: field.Tag.Get("unit") == "bytes", onInDoubt: field.Tag.Get("doubt") == "on",
			})
		} else if field.IsExported() && value.Kind() == reflect.Struct {
			all = append(all, settings(value.Addr().Interface())...)
		}
	}
	return all
}

func (s setting) variable() string {
	return "MCPTAP_" + strings.ToUpper(strings.ReplaceAll(s.key, "-", "_"))
}

// set parses a value as a person writes it; a list is separated by commas.
func (s setting) set(text string) error {
	text = strings.TrimSpace(text)
	switch field := s.field.Addr().Interface().(type) {
	case *string:
		*field = text
	case *[]string:
		*field = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
	case *bool:
		value, ok := map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}[strings.ToLower(text)]
		if !ok {
			*field = *field || s.onInDoubt
			return fmt.Errorf("%q is neither true nor false", text)
		}
		*field = value
	case *time.Duration:
		value, err := time.ParseDuration(text)
		if err != nil || value < 0 {
			return fmt.Errorf("%q is not a duration such as 30s or 5m", text)
		}
		*field = value
	case *int:
		value, err := s.number(text)
		if err != nil {
			return err
		}
		*field = value
	default:
		return errors.New("it can only be set in the configuration file")
	}
	return nil
}

func (s setting) number(text string) (int, error) {
	if s.bytes {
		size, err := humanize.ParseBytes(text)
		if err != nil || int(size) < 0 {
			return 0, fmt.Errorf("%q is not a size such as 32MiB", text)
		}
		return int(size), nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return n, nil
}

// text returns the value as set would read it, and nothing for a zero value.
func (s setting) text() string {
	switch {
	case s.field.IsZero():
		return ""
	case s.bytes:
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(s.field.Int())))
	}
	if list, ok := s.field.Interface().([]string); ok {
		return strings.Join(list, ",")
	}
	return fmt.Sprint(s.field.Interface())
}

// typeName is the word for the value in help, and empty for a setting that has no flag.
func (s setting) typeName() string {
	switch s.field.Interface().(type) {
	case string:
		return "string"
	case []string:
		return "list"
	case bool:
		return "bool"
	case time.Duration:
		return "duration"
	case int:
		if s.bytes {
			return "size"
		}
		return "int"
	}
	return ""
}
