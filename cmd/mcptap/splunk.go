package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"mcptap/baseline/diff"
	"mcptap/baseline/review"
	"mcptap/internal/config"
	"mcptap/splunk"
)

func (a *app) splunkCommand() *cobra.Command {
	return group("splunk", "Package the Splunk app, or check it where it is installed", a.splunkPackageCommand(), a.splunkCheckCommand())
}

func (a *app) splunkPackageCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "package",
		Short: "Write the app as one file for Splunk Enterprise or Splunk Cloud",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := a.writeFile(path, splunk.Package); err != nil || path == "-" || path == "" {
				return err
			}
			_, err := fmt.Fprintf(a.stderr, "Wrote %s. In Splunk: Apps, Manage Apps, Install app from file.\n", path)
			return err
		},
	}
	cmd.Flags().StringVarP(&path, "output", "o", "mcptap.tgz", "File to write, or - for standard output")
	return cmd
}

func (a *app) splunkCheckCommand() *cobra.Command {
	cmd := a.restCommand("check", "Have your Splunk parse the app's searches and run its self-test")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := splunk.NewClient(a.cfg.Splunk)
		if err != nil {
			return err
		}
		results, err := client.Check(cmd.Context())
		if err != nil {
			return err
		}
		failed := 0
		for _, r := range results {
			switch {
			case r.Problem == "":
				fmt.Fprintf(a.stdout, "ok    %s\n", r.Name)
			case r.Advice:
				fmt.Fprintf(a.stdout, "warn  %s: %s\n", r.Name, r.Problem)
			default:
				failed++
				fmt.Fprintf(a.stdout, "FAIL  %s: %s\n", r.Name, diff.Multiline(r.Problem))
			}
		}
		if failed > 0 {
			return fmt.Errorf("%d of %d checks failed", failed, len(results))
		}
		return nil
	}
	return cmd
}

func (a *app) pushCommand() *cobra.Command {
	cmd := a.restCommand("push", "Add the baseline's records to Splunk's KV store")
	return a.reviewing(cmd, false, func(b *review.Baseline, _ chosenBaseline, _ []string) error {
		client, err := splunk.NewClient(a.cfg.Splunk)
		if err != nil {
			return err
		}
		records, err := b.Records()
		if err != nil {
			return err
		}
		added, err := client.Push(cmd.Context(), records)
		if err == nil {
			fmt.Fprintf(a.stdout, "Pushed what Splunk lacked (sightings: %d, decisions: %d).\n", len(added.Sightings), len(added.Decisions))
		}
		return err
	})
}

func (a *app) pullCommand() *cobra.Command {
	cmd := a.restCommand("pull", "Merge the records of Splunk's KV store into the state directory")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := splunk.NewClient(a.cfg.Splunk)
		if err != nil {
			return err
		}
		pulled, err := client.Pull(cmd.Context())
		if err == nil {
			err = a.withBaseline(cmd.Context(), "", accessToAdd(pulled), func(held chosenBaseline) error { return held.add(pulled.Batches()) })
		}
		if err == nil {
			fmt.Fprintf(a.stdout, "Merged Splunk's baseline (sightings: %d, decisions: %d).\n", len(pulled.Sightings), len(pulled.Decisions))
		}
		return err
	}
	return cmd
}

// restCommand starts a command that talks to Splunk's REST API.
func (a *app) restCommand(use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Splunk} })
	return cmd
}
