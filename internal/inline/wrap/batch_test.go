package wrap

import (
	"slices"
	"strings"
	"testing"
)

const script = `C:\Program Files (x86)\nodejs\npx.cmd`

func TestBatchFilesAreKnownByName(t *testing.T) {
	for path, want := range map[string]bool{script: true, `a.BAT`: true, `a.cmd. .`: true, `a.cmd\node.exe`: false, `cmd`: false} {
		if isBatchFile(path) != want {
			t.Errorf("%s: want %t", path, want)
		}
	}
}

func TestBatchArgumentsAreQuotedForCmd(t *testing.T) {
	for arg, want := range map[string]string{
		"@scope/server@1.2":  `@scope/server@1.2`,
		"":                   `""`,
		"https://a/?b=1&c=2": `"https://a/?b=1&c=2"`,
		`{"a":"b|c"}`:        `"{""a"":""b|c""}"`,
		`a\"b`:               `"a\\""b"`,
		`C:\my notes\`:       `"C:\my notes\\"`,
		"%PATH%":             `"%%cd:~,%PATH%%cd:~,%"`,
		"^1.0 (!a!) <b>":     `"^1.0 (!a!) <b>"`,
	} {
		got, err := batchCommandLine(script, []string{"-y", arg})
		if err != nil || got != `cmd.exe /d /e:on /v:off /s /c ""`+script+`" -y `+want+`"` {
			t.Errorf("%s: got %s, %v", arg, got, err)
		}
	}
}

// FuzzBatchArgumentsArrive checks against a model of cmd.exe and of the C runtime, not against Windows.
func FuzzBatchArgumentsArrive(f *testing.F) {
	f.Add(`" & echo a & "`, `\\" %a% \`)
	f.Add("", percent)
	f.Add("a\nb", "c")
	f.Fuzz(func(t *testing.T, first, second string) {
		line, err := batchCommandLine(script, []string{first, second})
		if (err != nil) != strings.ContainsAny(first+second, "\r\n\x00") {
			t.Fatalf("got the error %v", err)
		}
		if err != nil {
			return
		}
		command := line[len(shell)+1 : len(line)-1]
		if strings.Contains(strings.ReplaceAll(command, percent, ""), "%") {
			t.Errorf("a variable can expand in %s", command)
		}
		for i, part := range strings.Split(command, `"`) {
			if i%2 == 0 && strings.ContainsAny(part, "&|<>^()") {
				t.Errorf("an operator is outside the quotes in %s", command)
			}
		}
		got := splitAsC(strings.ReplaceAll(command, percent, "%"))
		if !slices.Equal(got, []string{script, first, second}) {
			t.Errorf("%s arrives as %q", command, got)
		}
	})
}

// splitAsC splits a command line as Microsoft's C runtime does.
func splitAsC(line string) []string {
	args := []string{""}
	quoted := false
	for line != "" {
		last := &args[len(args)-1]
		rest := strings.TrimLeft(line, `\`)
		backslashes := len(line) - len(rest)
		switch {
		case backslashes > 0 && strings.HasPrefix(rest, `"`):
			*last += strings.Repeat(`\`, backslashes/2) + strings.Repeat(`"`, backslashes%2)
			line = rest[backslashes%2:]
		case quoted && strings.HasPrefix(line, `""`):
			*last += `"`
			line = line[2:]
		case line[0] == '"':
			quoted = !quoted
			line = line[1:]
		case !quoted && (line[0] == ' ' || line[0] == '\t'):
			args = append(args, "")
			line = line[1:]
		default:
			*last += line[:1]
			line = line[1:]
		}
	}
	return args
}
