package main

import (
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"mcptap/internal/config"
)

// version is set by the linker in a release.
var version string

// app is what every command shares; cfg and log are ready once a command runs.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	loader         *config.Loader
	cfg            *config.Config
	log            zerolog.Logger
	// arguments are those of this process, and are nil for an app that runs inside another program.
	arguments []string
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{stdin: stdin, stdout: stdout, stderr: stderr, loader: config.NewLoader()}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "mcptap",
		Short: "Report when an MCP server changes a tool that a person approved",
		Long: "mcptap reads MCP traffic, emits one event per tool per tools/list, and tells a software update from a rug pull.\n" +
			"Every setting is also a key in --config and an MCPTAP_* variable. Start with: mcptap demo",
		Version:           buildVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.load() },
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(flagError)
	a.loader.SharedFlags(root.PersistentFlags())
	root.AddCommand(
		a.demoCommand(),
		a.readCommand(),
		a.runCommand(),
		a.wrapCommand(),
		a.proxyCommand(),
		a.judgeCommand(),
		a.baselineCommand(),
		a.spoolCommand(),
		a.splunkCommand(),
		a.configCommand(),
		a.elasticCommand(),
	)
	return root
}

func (a *app) load() (err error) {
	a.cfg, err = a.loader.Load()
	a.log = a.logger(a.stderr)
	return err
}

func (a *app) logger(out io.Writer) zerolog.Logger {
	if _, onTerminal := terminalWidth(out); onTerminal {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !colour(out)}
	}
	// Traffic can cause warnings, so no more than a burst a minute gets through.
	burst := &zerolog.BurstSampler{Burst: 30, Period: time.Minute}
	return zerolog.New(zerolog.SyncWriter(out)).Level(a.cfg.Level()).Sample(zerolog.LevelSampler{WarnSampler: burst}).With().Timestamp().Logger()
}

// terminalWidth returns the columns to lay text out in, and whether w is a terminal.
func terminalWidth(w io.Writer) (int, bool) {
	const usual = 100
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return usual, false
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width, true
	}
	return usual, true
}

// colour reports whether w may be sent ANSI colours.
func colour(w io.Writer) bool {
	_, onTerminal := terminalWidth(w)
	return onTerminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// group returns a command that only holds others. Cobra refuses a misspelt one only under a command that runs.
func group(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(members...)
	return cmd
}

// hide keeps out of the help those flags of a section that mean nothing to a command.
func hide(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}
