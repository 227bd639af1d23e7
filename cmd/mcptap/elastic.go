package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"mcptap/dashboards"
	"mcptap/internal/config"
	"mcptap/sinks/elastic"
)

func (a *app) elasticCommand() *cobra.Command {
	return group("elastic", "Prepare Elasticsearch for mcptap's events", a.elasticSetupCommand(), a.elasticRulesCommand())
}

func (a *app) elasticSetupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Install the index template and the ingest pipeline",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := elastic.New(a.cfg.Outputs.Elastic)
			if err != nil {
				return err
			}
			defer cluster.Close()
			return cluster.Setup(cmd.Context(), func(step string) { fmt.Fprintf(a.stdout, "ok    %s\n", step) })
		},
	}
	a.loader.Flags(cmd.Flags(), func(c *config.Config) []any { return []any{&c.Outputs.Elastic} })
	return cmd
}

func (a *app) elasticRulesCommand() *cobra.Command {
	var source string
	cmd := &cobra.Command{
		Use:     "rules",
		Short:   "Print the detection rules, for import into Elastic Security",
		Example: "  mcptap elastic rules > mcptap-rules.ndjson",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return dashboards.WriteRules(a.stdout, source) },
	}
	cmd.Flags().StringVar(&source, "source", "taps", "Whose verdicts alert: taps, or fleet for those of mcptap judge")
	return cmd
}
