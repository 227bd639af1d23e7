package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"mcptap/internal/secret"
)

const variablePrefix = "MCPTAP_"

// setting is one tagged field of a configuration struct, which is at once a flag, a key and a variable.
type setting struct {
	key, help string
	bytes     bool
	// path is set by the tag unit:"path", and by any key that ends in -file.
	path bool
	// onInDoubt marks a switch that a slip in its name, its value or its place must not turn off.
	onInDoubt bool
	// connection names the sink whose address, credentials and TLS settings are kept or left out together.
	// Without one of them alone, a password could go out in the clear.
	connection string
	field      reflect.Value
}

// settings returns the tagged fields of the struct that section points to, nested structs included.
func settings(section any) []setting {
	var all []setting
	for field, value := range reflect.ValueOf(section).Elem().Fields() {
		key := field.Tag.Get("key")
		if key != "" {
			all = append(all, setting{
				key:        key,
				help:       field.Tag.Get("help"),
				bytes:      field.Tag.Get("unit") == "bytes",
				path:       field.Tag.Get("unit") == "path" || strings.HasSuffix(key, "-file"),
				onInDoubt:  field.Tag.Get("doubt") == "on",
				connection: field.Tag.Get("connection"),
				field:      value,
			})
		} else if field.IsExported() && value.Kind() == reflect.Struct {
			all = append(all, settings(value.Addr().Interface())...)
		}
	}
	return all
}

// isSecret reports whether the setting is a secret as a whole, and so has no flag and no key.
func (s setting) isSecret() bool { return s.field.Type() == reflect.TypeFor[secret.Text]() }

func (s setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(s.key, "-", "_"))
}

// set changes nothing for a bad value, except that it turns on a switch that is on when in doubt.
func (s setting) set(text string) error {
	value, err := s.parse(strings.TrimSpace(text))
	if err != nil {
		if s.onInDoubt {
			s.field.SetBool(true)
		}
		return err
	}
	s.field.Set(reflect.ValueOf(value))
	return nil
}

// parse reads a value as a person writes it; a list is separated by commas.
func (s setting) parse(text string) (any, error) {
	switch s.field.Interface().(type) {
	case string:
		if s.path {
			return ExpandPath(text)
		}
		return text, nil
	case secret.Text:
		return secret.Text(text), nil
	case secret.URL:
		return secret.URL(text), nil
	case []string:
		return parseList[string](text), nil
	case []secret.URL:
		return parseList[secret.URL](text), nil
	case bool:
		return parseSwitch(text)
	case time.Duration:
		return parseDuration(text)
	case int:
		if s.bytes {
			return parseSize(text)
		}
		return parseCount(text)
	}
	return nil, errors.New("it can only be set in the configuration file")
}

func parseList[Item ~string](text string) []Item {
	items := []Item{}
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		items = append(items, Item(item))
	}
	return items
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 30s or 5m", text)
	}
	return duration, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return n, nil
}

// ambiguousSize matches a comma, a point that may separate thousands, and a fraction of a byte.
var ambiguousSize = regexp.MustCompile(`,|^[1-9]\d{0,2}\.\d{3}(\D|$)|\.\d*\s*[bB]?$`)

func parseSize(text string) (int, error) {
	if ambiguousSize.MatchString(text) {
		return 0, fmt.Errorf("%q can be read in two ways; write a size such as 1.5GB or 1500MB", text)
	}
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt {
		return 0, fmt.Errorf("%q is not a size such as 32MiB", text)
	}
	return int(size), nil
}

// text returns the value as it may be shown, and nothing for a zero value.
func (s setting) text() string {
	switch {
	case s.field.IsZero():
		return ""
	case s.bytes:
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(s.field.Int())))
	}
	if s.typeName() == "list" {
		var items []string
		for _, item := range s.field.Seq2() {
			items = append(items, fmt.Sprint(item.Interface()))
		}
		return strings.Join(items, ",")
	}
	return fmt.Sprint(s.field.Interface())
}

// typeName is the word for the value in help, and empty for a setting that only the file can hold.
func (s setting) typeName() string {
	switch s.field.Interface().(type) {
	case string, secret.Text, secret.URL:
		return "string"
	case []string, []secret.URL:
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
