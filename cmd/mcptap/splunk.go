package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"mcptap/baseline/diff"
	"mcptap/internal/config"
	"mcptap/splunk"
)

func (a *app) splunkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "splunk", Short: "Package the Splunk app, or check it where it is installed"}
	cmd.AddCommand(a.splunkPackageCommand(), a.splunkCheckCommand())
	return cmd
}

func (a *app) splunkPackageCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "package",
		Short: "Write the app as one file for Splunk Enterprise or Splunk Cloud",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var archive bytes.Buffer
			if err := splunk.Package(&archive); err != nil {
				return err
			}
			if path == "-" {
				_, err := archive.WriteTo(a.stdout)
				return err
			}
			if err := os.WriteFile(path, archive.Bytes(), 0o644); err != nil {
				return err
			}
			_, err := fmt.Fprintf(a.stdout, "Wrote %s. In Splunk: Apps, Manage Apps, Install app from file.\n", path)
			return err
		},
	}
	cmd.Flags().StringVarP(&path, "output", "o", "mcptap.tgz", "File to write, or - for standard output")
	return cmd
}

func (a *app) splunkCheckCommand() *cobra.Command {
	return a.withSplunk(&cobra.Command{
		Use:   "check",
		Short: "Have your Splunk parse the app's searches and run its self-test",
	}, func(cmd *cobra.Command, client *splunk.Client) error {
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
	})
}

// withSplunk completes a command that talks to Splunk's REST API.
func (a *app) withSplunk(cmd *cobra.Command, run func(*cobra.Command, *splunk.Client) error) *cobra.Command {
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Splunk} })
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if a.cfg.Splunk.URL == "" {
			return errors.New("give --splunk-url, such as https://splunk.example.com:8089")
		}
		client, err := splunk.NewClient(a.cfg.Splunk)
		if err != nil {
			return err
		}
		return run(cmd, client)
	}
	return cmd
}
