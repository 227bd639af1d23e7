package spltest

import (
	"regexp"
	"strconv"
	"strings"
)

// Conf holds a .conf file's settings by stanza and key.
type Conf map[string]map[string]string

var (
	setting   = regexp.MustCompile(`(?s)^([\w.{}-]+) = ?(.*)$`)
	macroCall = regexp.MustCompile(`(?s)^(\w+)(?:\((.*)\))?$`)
)

func parseConf(name, text string) Conf {
	conf, stanza := Conf{}, ""
	// A backslash at the end of a line continues the value, which keeps the line break.
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "\x00")) {
		line = strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\x00", "\n")
		found := setting.FindStringSubmatch(line)
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '[' && strings.HasSuffix(line, "]") && conf[line[1:len(line)-1]] == nil:
			stanza = line[1 : len(line)-1]
			conf[stanza] = map[string]string{}
		case found != nil && stanza != "" && conf[stanza][found[1]] == "":
			conf[stanza][found[1]] = strings.TrimSpace(found[2])
		default:
			refuse("%s: not a new stanza or setting: %q", name, line)
		}
	}
	return conf
}

// expand replaces the macros that stand outside quotes.
func (s *Splunk) expand(spl string) string {
	var out strings.Builder
	for i := 0; i < len(spl); i++ {
		switch spl[i] {
		case '"':
			end := closingQuote(spl, i)
			out.WriteString(spl[i : end+1])
			i = end
		case '`':
			call, _, closed := strings.Cut(spl[i+1:], "`")
			if !closed {
				refuse("unclosed macro at %q", spl[i:])
			}
			out.WriteString(s.expand(s.macro(call)))
			i += len(call) + 1
		default:
			out.WriteByte(spl[i])
		}
	}
	return out.String()
}

func (s *Splunk) macro(call string) string {
	found := macroCall.FindStringSubmatch(call)
	if found == nil {
		refuse("not a macro call: %q", call)
	}
	name, args := found[1], split(found[2], ",")
	if len(args) > 0 {
		name += "(" + strconv.Itoa(len(args)) + ")"
	}
	macro := s.confs["macros"][name]
	if macro == nil {
		refuse("no macro %s", name)
	}
	var pairs []string
	for i, arg := range split(macro["args"], ",") {
		pairs = append(pairs, "$"+arg+"$", unquote(args[i]))
	}
	substitute := strings.NewReplacer(pairs...).Replace
	if check := macro["validation"]; check != "" && !s.expression(substitute(check))(Row{}).isTrue() {
		refuse("macro %s: %s", name, macro["errormsg"])
	}
	return substitute(macro["definition"])
}
