package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"mcptap/internal/secret"
)

// flagError says which flag is wrong without the rest of its argument, which may be a value with a key in it.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		dashes := "--"
		if unknown.GetSpecifiedShortnames() != "" {
			dashes = "-"
		}
		err = fmt.Errorf("unknown flag: %s", secret.Argument(dashes+unknown.GetSpecifiedName()))
	}
	if malformed, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		err = fmt.Errorf("bad flag syntax: %s", secret.Argument(malformed.GetSpecifiedFlag()))
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// errorText redacts the argument that cobra quotes as an unknown command, which may be a URL or a whole command line.
func errorText(err error) string {
	const opening = "unknown command "
	rest, unknown := strings.CutPrefix(err.Error(), opening)
	quoted, quoteErr := strconv.QuotedPrefix(rest)
	if !unknown || quoteErr != nil {
		return err.Error()
	}
	// QuotedPrefix has checked the syntax.
	typed, _ := strconv.Unquote(quoted)
	return fmt.Sprintf("%s%q%s", opening, secret.Argument(typed), rest[len(quoted):])
}
