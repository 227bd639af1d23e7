package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"mcptap/baseline/file"
	"mcptap/internal/config"
	"mcptap/internal/inline/proxy"
	"mcptap/splunk"
)

func (a *app) configCommand() *cobra.Command {
	check := &cobra.Command{
		Use:     "check",
		Short:   "Read the settings and the files they name, connect to nothing, and print what differs from the defaults",
		Example: "  mcptap config check --config /etc/mcptap/mcptap.yaml",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.checkConfig() },
	}
	a.loader.Flags(check.Flags(), func(c *config.Config) []any { return []any{c} })
	return group("config", "Check a configuration before it is deployed", check)
}

// checkConfig makes the checks that loading the settings leaves to the command that uses them.
func (a *app) checkConfig() error {
	if a.cfg.Baseline != "" {
		if _, err := file.Load(a.cfg.Baseline); err != nil {
			return err
		}
	}
	if a.cfg.Splunk.URL != "" {
		if _, err := splunk.NewClient(a.cfg.Splunk); err != nil {
			return err
		}
	}
	if a.cfg.Proxy.Upstream != "" {
		if _, err := proxy.New(a.cfg.Proxy, nil, nil, a.log); err != nil {
			return err
		}
	}
	if len(a.cfg.Outputs.Kafka.Brokers) > 0 {
		if err := a.cfg.Judge.Validate(a.cfg.Config); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintf(a.stdout, "%sThe configuration is good.\n", a.cfg.Describe())
	return err
}
