package main

import (
	"github.com/spf13/cobra"

	"mcptap/dashboards"
)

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
