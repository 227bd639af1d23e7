package wrap

import (
	"errors"
	"io/fs"
	"os/exec"
	"strings"
	"testing"
)

func TestAMistypedCommandIsExplainedAndNotQuoted(t *testing.T) {
	for program, want := range map[string]string{
		"no-such-server":             `"no-such-server"`,
		"API_KEY=s3cret":             "set a variable in the client's env",
		"npx server --token=s3cret":  "as separate items",
		"npx @a/server --key s3cret": `"npx [hidden]"`,
	} {
		_, err := Start(Command{Args: []string{program}}, nil)
		missing := errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist)
		if !missing || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %s", program, err, want)
		}
	}
}
