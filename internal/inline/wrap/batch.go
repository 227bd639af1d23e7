package wrap

import (
	"errors"
	"regexp"
	"strings"
)

const (
	// shell skips AutoRun commands, turns on the extensions that percent needs, and leaves ! alone.
	shell = `cmd.exe /d /e:on /v:off /s /c `
	// percent is a percent sign and then an empty slice of a variable, so that no name stands between two signs.
	percent = `%%cd:~,%`
)

var (
	// bareArgument matches what needs no quotes, which a script that tests %1 would see.
	bareArgument = regexp.MustCompile(`^[\w./:@+-]+$`)
	// backslashesBeforeQuote matches those that a C program halves.
	backslashesBeforeQuote = regexp.MustCompile(`\\+("|$)`)
)

// isBatchFile ignores dots and spaces at the end of a name, as Windows does.
func isBatchFile(path string) bool {
	name := strings.ToLower(strings.TrimRight(path, ". "))
	return strings.HasSuffix(name, ".cmd") || strings.HasSuffix(name, ".bat")
}

// batchCommandLine returns the line on which cmd.exe runs a script, whose %* then gives a program the same arguments.
// It follows the rules of Rust's standard library, since Go's has none for cmd.exe.
func batchCommandLine(script string, args []string) (string, error) {
	words := []string{quoteForBatch(script)}
	for _, arg := range args {
		if !bareArgument.MatchString(arg) {
			arg = quoteForBatch(arg)
		}
		words = append(words, arg)
	}
	command := strings.Join(words, " ")
	if strings.ContainsAny(command, "\r\n\x00") {
		return "", errors.New("an argument to a batch file cannot hold a line break or a NUL")
	}
	return shell + `"` + command + `"`, nil
}

// quoteForBatch doubles a quote, since cmd.exe takes \" for the end of the quoted text.
func quoteForBatch(arg string) string {
	arg = backslashesBeforeQuote.ReplaceAllStringFunc(arg, func(match string) string {
		return strings.TrimSuffix(match, `"`) + match
	})
	arg = strings.ReplaceAll(arg, `"`, `""`)
	arg = strings.ReplaceAll(arg, "%", percent)
	return `"` + arg + `"`
}
