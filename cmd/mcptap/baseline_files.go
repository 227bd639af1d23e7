package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"mcptap/baseline"
	"mcptap/baseline/export"
	"mcptap/baseline/file"
	"mcptap/baseline/report"
	"mcptap/baseline/review"
	"mcptap/internal/config"
)

func (a *app) reportCommand() *cobra.Command {
	const usualName = "mcptap-report.html"
	cmd := &cobra.Command{Use: "report", Short: "Write the queue, its diffs and each server's timeline as one HTML page", Args: cobra.NoArgs}
	output := cmd.Flags().StringP("output", "o", "", "File to write (default: standard output or, on a terminal, "+usualName+")")
	return a.reviewing(cmd, false, func(b *review.Baseline, _ chosenBaseline, _ []string) error {
		if _, onTerminal := terminalWidth(a.stdout); onTerminal && *output == "" {
			*output = usualName
			fmt.Fprintln(a.stderr, "Writing", usualName)
		}
		return a.writeFile(*output, func(w io.Writer) error { return report.Write(w, b) })
	})
}

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Write the baseline file, a bill of materials or a Splunk lookup", Args: cobra.NoArgs}
	output := cmd.Flags().StringP("output", "o", "", "File to replace (default: standard output)")
	format := cmd.Flags().String("format", "json", "json (the baseline file), cyclonedx or csv")
	return a.reviewing(cmd, false, func(b *review.Baseline, _ chosenBaseline, _ []string) error {
		return a.writeFile(*output, func(w io.Writer) error { return a.export(w, b, *format) })
	})
}

func (a *app) export(w io.Writer, b *review.Baseline, format string) error {
	switch strings.ToLower(format) {
	case "json":
		records, err := b.Records()
		if err != nil {
			return err
		}
		return file.Write(w, records)
	case "cyclonedx":
		return export.CycloneDX(w, b, buildVersion())
	case "csv":
		escaped, err := export.CSV(w, b)
		for _, d := range escaped {
			fmt.Fprintf(a.stderr, "mcptap: the row for %q of %q was escaped to stay text, so a lookup matches it by tool_key and not by name\n", d.Name, d.Server)
		}
		return err
	}
	return fmt.Errorf("--format is %q, and must be json, cyclonedx or csv", format)
}

func (a *app) importCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE...",
		Short: "Merge baseline files into the state directory; - is standard input",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			// Every file is read first, so that a bad one changes nothing.
			files := make([]baseline.Records, len(paths))
			for i, path := range paths {
				files[i], err = a.readBaseline(path)
				if err != nil {
					return err
				}
			}
			return a.withBaseline(cmd.Context(), "", accessToAdd(files...), func(held chosenBaseline) error {
				for i, records := range files {
					if err := held.add(records.Batches()); err != nil {
						return err
					}
					fmt.Fprintf(a.stdout, "Merged %s (sightings: %d, decisions: %d).\n", paths[i], len(records.Sightings), len(records.Decisions))
				}
				return nil
			})
		},
	}
}

func (a *app) readBaseline(path string) (baseline.Records, error) {
	if path == "-" {
		return file.Read(a.stdin)
	}
	path, err := config.ExpandPath(path)
	if err != nil {
		return baseline.Records{}, err
	}
	return file.Load(path)
}

// writeFile replaces a file in one step, since a tap may be following it. No path means standard output.
func (a *app) writeFile(path string, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(a.stdout)
	}
	path, err := config.ExpandPath(path)
	if err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	draft := path + "." + rand.Text()
	mode := os.FileMode(0o666)
	old, absent := os.Stat(path)
	if absent == nil {
		mode = old.Mode()
		if !mode.IsRegular() {
			draft = path
		}
	}
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE, mode.Perm())
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	err = cmp.Or(write(f), f.Close())
	if draft == path {
		return err
	}
	if absent == nil {
		// The umask must not shut out a tap that could read the old file. Not every file system has modes.
		_ = os.Chmod(draft, mode.Perm())
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
	}
	return err
}
