package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"mcptap/internal/config"
	"mcptap/internal/inbox"
	"mcptap/sinks/outputs"
	"mcptap/sinks/spool"
)

func (a *app) spoolCommand() *cobra.Command {
	return group("spool", "See and settle the events that have not reached a sink",
		a.spoolListCommand(), a.spoolReplayCommand(), a.spoolMoveCommand(), a.spoolDropCommand())
}

// keeping makes a command's work run on the state directory's spool.
func (a *app) keeping(cmd *cobra.Command, work func(k *outputs.Keeper, args []string) error) *cobra.Command {
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		a.cfg.State, err = a.cfg.StateDir()
		if err != nil {
			return err
		}
		if _, err := os.Stat(a.cfg.State); err != nil {
			return fmt.Errorf("there is no state directory %s; give --state as you gave it to the tap", a.cfg.State)
		}
		k, err := outputs.NewKeeper(a.cfg.Outputs, outputs.Options{StateDir: a.cfg.State, Log: a.log})
		if err != nil {
			return err
		}
		defer k.Close()
		return work(k, args)
	}
	return cmd
}

func (a *app) sinkFlags(cmd *cobra.Command) {
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Outputs} })
}

// undelivered is what spool list shows.
type undelivered struct {
	Backlogs    []spool.Backlog       `json:"backlogs"`
	DeadLetters []outputs.DeadLetters `json:"dead_letters"`
	// Unjudged counts the inbox's letters.
	Unjudged int `json:"unjudged"`
}

func (a *app) spoolListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "Show each sink's backlog and dead letters", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "Print JSON")
	return a.keeping(cmd, func(k *outputs.Keeper, _ []string) (err error) {
		u := undelivered{Unjudged: len(inbox.New(a.cfg.State).Letters())}
		u.Backlogs, err = k.Backlogs()
		if err != nil {
			return err
		}
		u.DeadLetters, err = k.DeadLetters()
		if err != nil {
			return err
		}
		if *asJSON {
			return json.MarshalEncode(jsontext.NewEncoder(a.stdout, jsontext.Multiline(true), jsontext.AllowInvalidUTF8(true)), u)
		}
		return a.showUndelivered(u)
	})
}

func (a *app) showUndelivered(u undelivered) error {
	if u.Unjudged > 0 {
		fmt.Fprintf(a.stdout, "The inbox holds %s that the next tap or wrapper will judge.\n", english.Plural(u.Unjudged, "message", ""))
	}
	if len(u.Backlogs)+len(u.DeadLetters) == 0 {
		_, err := fmt.Fprintln(a.stdout, "No event is waiting for a sink, and none was refused.")
		return err
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tEVENTS\tPAGES\tLATEST\tSTATE")
	for _, b := range u.Backlogs {
		place := cmp.Or(b.Label, "a sink that has not run since the upgrade")
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\twaiting for %s\n", b.ID, b.Events, b.Pages, humanize.Time(b.LastAdded), place)
	}
	for _, d := range u.DeadLetters {
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%q\n", d.ID, d.Events, d.Pages, humanize.Time(d.LastRefused), d.LastError)
	}
	return table.Flush()
}

func (a *app) spoolReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replay", Short: "Put the dead letters back in the spool, and send what waits for the configured sinks", Args: cobra.NoArgs,
		Example: "  mcptap spool replay --hec-url https://splunk.example:8088",
	}
	a.sinkFlags(cmd)
	return a.keeping(cmd, func(k *outputs.Keeper, _ []string) error {
		all, err := k.DeadLetters()
		if err != nil {
			return err
		}
		for _, d := range all {
			if err := k.Requeue(d); err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "Put %s from %s back in the spool.\n", english.Plural(d.Events, "event", ""), d.ID)
			if d.Damaged > 0 {
				fmt.Fprintf(a.stdout, "Gave up %s that held no event.\n", english.Plural(d.Damaged, "line", ""))
			}
		}
		if err := a.sendSpooled(cmd.Context()); err != nil || !a.cfg.Outputs.Any() {
			return err
		}
		return otherBacklogs(k)
	})
}

// otherBacklogs returns an error for each backlog that is not for a configured sink.
func otherBacklogs(k *outputs.Keeper) error {
	backlogs, err := k.Backlogs()
	for _, b := range backlogs {
		if !k.Configured(b) {
			err = errors.Join(err, fmt.Errorf("%s still holds %s; send them with the settings of that sink, or run mcptap spool move %[1]s",
				b.ID, english.Plural(b.Events, "event", "")))
		}
	}
	return err
}

func (a *app) sendSpooled(ctx context.Context) error {
	if !a.cfg.Outputs.Any() {
		fmt.Fprintln(a.stdout, "No sink is configured, so nothing was sent. A tap sends what waits for its own sinks.")
		return nil
	}
	delivery, err := a.cfg.OpenDelivery(nil, outputs.Options{StateDir: a.cfg.State, Policy: outputs.RecordingPolicy(), Log: a.log})
	if err != nil {
		return err
	}
	err = delivery.Close(ctx)
	report := a.stdout
	if a.cfg.Outputs.File.Path == "-" {
		report = a.stderr
	}
	for _, sink := range delivery.Stats().Sinks {
		fmt.Fprintf(report, "Sent %s to %s.\n", english.Plural(int(sink.Delivered), "event", ""), sink.Target)
	}
	return err
}

func (a *app) spoolMoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "move ID", Short: "Give a backlog to the configured sink, as after correcting a URL, and send it", Args: cobra.ExactArgs(1),
		Example: "  mcptap spool move hec-3f9a --hec-url https://splunk.example:8088",
	}
	a.sinkFlags(cmd)
	return a.keeping(cmd, func(k *outputs.Keeper, args []string) error {
		b, err := k.Find(args[0])
		if err != nil {
			return err
		}
		if err := k.Move(b); err != nil {
			return err
		}
		fmt.Fprintf(a.stderr, "Moved %s from %s.\n", english.Plural(b.Events, "event", ""), b.ID)
		return a.sendSpooled(cmd.Context())
	})
}

func (a *app) spoolDropCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "drop ID", Short: "Give up a backlog, or a sink's dead letters", Args: cobra.ExactArgs(1)}
	pagesToo := cmd.Flags().Bool("pages", false, "Give it up even if it holds pages")
	drop := func(id string, events, pages int, remove func() error) error {
		if pages > 0 && !*pagesToo {
			return fmt.Errorf("%s holds %s that nobody has had; send it with spool move or spool replay, or give --pages", id, english.Plural(pages, "page", ""))
		}
		if err := remove(); err != nil {
			return err
		}
		fmt.Fprintf(a.stdout, "Dropped %s from %s.\n", english.Plural(events, "event", ""), id)
		return nil
	}
	return a.keeping(cmd, func(k *outputs.Keeper, args []string) error {
		all, err := k.DeadLetters()
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(all, func(d outputs.DeadLetters) bool { return d.ID == args[0] }); i >= 0 {
			return drop(all[i].ID, all[i].Events, all[i].Pages, all[i].Delete)
		}
		b, err := k.Find(args[0])
		if err != nil {
			return err
		}
		return drop(b.ID, b.Events, b.Pages, func() error { return k.Drop(b) })
	})
}
