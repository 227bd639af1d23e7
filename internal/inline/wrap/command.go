package wrap

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"strings"

	"mcptap/internal/secret"
)

// Command is a server and the client's streams. Args and Env are secrets.
type Command struct {
	Args, Env      []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// startError names the likely slip, and does not quote a program's name that may hold a variable or the arguments.
func (c Command) startError(err error) error {
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	program := c.Args[0]
	err = fmt.Errorf("cannot start %q: %w", secret.Argument(program), err)
	firstWord, _, hasSpace := strings.Cut(program, " ")
	switch {
	case strings.Contains(firstWord, "="):
		return fmt.Errorf("%w; set a variable in the client's env, not before the command", err)
	case hasSpace:
		return fmt.Errorf("%w; give the program and each of its arguments as separate items", err)
	}
	return err
}
