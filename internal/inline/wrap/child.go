// Package wrap runs a stdio server, and passes its streams, signals and exit status through a filter.
package wrap

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	chunkSize = 64 << 10
	// After the child's exit its output is read for lingerTicks of silence, or as much as a pipe can hold,
	// since a grandchild may keep the pipe open for ever.
	lingerTick  = 10 * time.Millisecond
	lingerTicks = 10
	pipeSize    = 1 << 20
)

// Child is a running server.
type Child struct {
	cmd     *exec.Cmd
	signals chan os.Signal
	exited  chan struct{}
	output  *output
	drained chan struct{}
}

// Start runs the server, whose traffic flows from then on.
func Start(command Command, filter Filter) (*Child, error) {
	cmd, err := program(command.Args[0], command.Args[1:])
	if err != nil {
		return nil, command.startError(err)
	}
	cmd.Env = command.Env
	cmd.Stderr = command.Stderr
	cmd.WaitDelay = lingerTick * lingerTicks
	toServer, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// Wait would close a pipe of exec's own, with output still in it.
	fromServer, serverOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer serverOutput.Close()
	cmd.Stdout = serverOutput

	c := &Child{cmd: cmd, signals: make(chan os.Signal, 16), exited: make(chan struct{}), output: &output{pipe: fromServer}, drained: make(chan struct{})}
	for _, sig := range forwarded() {
		// What the client chose to ignore stays ignored in the server.
		if !signal.Ignored(sig) {
			signal.Notify(c.signals, sig)
		}
	}
	// Without this, a client that closes its end would kill the wrapper, and not the server.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := c.start(); err != nil {
		signal.Stop(c.signals)
		return nil, errors.Join(command.startError(err), fromServer.Close())
	}
	requests, responses := filter(toServer, command.Stdout)
	go pump(command.Stdin, requests, toServer)
	go func() {
		defer close(c.drained)
		pump(c.output, responses, command.Stdout)
	}()
	return c, nil
}

func (c *Child) start() error {
	started := make(chan error)
	go func() {
		// Linux takes the end of this thread for the death of the parent.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := c.cmd.Start()
		if started <- err; err == nil {
			// ProcessState has all that the error says.
			_ = c.cmd.Wait()
			close(c.exited)
		}
	}()
	return <-started
}

// pump copies one direction, and then closes both ends, so that each side meets the end of file or broken pipe that it would have.
func pump(from io.Reader, filter io.WriteCloser, to io.Writer) {
	// The wrapping hides WriteTo, which would bring a buffer of its own.
	_, _ = io.CopyBuffer(filter, struct{ io.Reader }{from}, make([]byte, chunkSize))
	_ = filter.Close()
	for _, end := range []any{to, from} {
		if closer, ok := end.(io.Closer); ok {
			_ = closer.Close()
		}
	}
}

// output is the server's standard output, and shows whether its reader is waiting for more.
type output struct {
	pipe    *os.File
	waiting atomic.Bool
	read    atomic.Int64
}

func (o *output) Read(p []byte) (int, error) {
	o.waiting.Store(true)
	n, err := o.pipe.Read(p)
	o.waiting.Store(false)
	o.read.Add(int64(n))
	return n, err
}

func (o *output) Close() error { return o.pipe.Close() }

// Wait forwards signals until the server has exited and its output has passed, and returns its status as a shell would.
func (c *Child) Wait() int {
	for running := true; running; {
		select {
		case sig := <-c.signals:
			// It fails for a child that has just exited, and on Windows, where the console signals the child itself.
			_ = c.cmd.Process.Signal(sig)
		case <-c.exited:
			running = false
		}
	}
	c.drain()
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.cmd.ProcessState.ExitCode()
}

// drain waits for a slow client for as long as it takes, unless a signal comes.
func (c *Child) drain() {
	enough, ticks := c.output.read.Load()+pipeSize+chunkSize, time.Tick(lingerTick)
	for silent := 0; silent < lingerTicks && c.output.read.Load() <= enough; {
		select {
		case <-c.drained:
			return
		case <-c.signals:
			return
		case <-ticks:
			if c.output.waiting.Load() {
				silent++
			}
		}
	}
	// The end of the read lets the filter finish a last line.
	go c.output.Close()
	select {
	case <-c.drained:
	case <-ticks:
	}
}
