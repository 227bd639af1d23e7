package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"mcptap/internal/config"
	"mcptap/sinks/elastic"
)

func (a *app) elasticCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "elastic", Short: "Prepare Elasticsearch for mcptap's events"}
	cmd.AddCommand(a.elasticSetupCommand(), a.elasticRulesCommand())
	return cmd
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
