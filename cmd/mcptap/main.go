// Command mcptap reports when an MCP server changes a tool that a person approved.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"mcptap/internal/secret"
)

// exitStatus is an error that has been reported already, and only sets the status.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	log.SetOutput(secret.LibraryLog{To: os.Stderr})
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	a.arguments = os.Args[1:]
	os.Exit(execute(context.Background(), a, a.arguments))
}

func execute(ctx context.Context, a *app, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	// A wrapper's signals are its server's.
	if cmd, _, _ := root.Find(args); cmd.Name() != "wrap" {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer stop()
		// A second signal ends the process at once, for a person who will not wait for the drain.
		context.AfterFunc(ctx, stop)
	}
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(a.stderr, "mcptap:", errorText(err))
		return 1
	}
	return 0
}
