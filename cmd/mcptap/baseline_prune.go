package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcptap/baseline"
	"mcptap/baseline/review"
)

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove a server that is gone, or old variants that nobody decided on",
		Long: "With --server alone, remove all of that server's records, so that it is a new server when it is next seen.\n" +
			"With --older-than, remove the undecided variants that have not been served for that long. That never removes a\n" +
			"reference, a decision, a tool's current definition, its first variant that paged, or the versions that it has had.",
		Example: "  mcptap baseline prune --older-than 90d\n  mcptap baseline prune --server old.example.com/mcp",
		Args:    cobra.NoArgs,
	}
	chosen := serverFlag(cmd)
	age := cmd.Flags().String("older-than", "", "Age of the variants to remove, such as 90d or 12h")
	copiesOf := cmd.Flags().String("copies-of", "", "Remove the state directory's copies of the records in this baseline file")
	dryRun := cmd.Flags().Bool("dry-run", false, "Only say what would be removed")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := chosen()
		if err != nil {
			return err
		}
		// An empty value, as from an unset variable, must not turn a pruning by age into the removal of the server.
		if cmd.Flags().Changed("older-than") && *age == "" || cmd.Flags().Changed("copies-of") && *copiesOf == "" {
			return errors.New("--older-than and --copies-of each need a value")
		}
		pruning, err := a.pruning(server, *age, *copiesOf)
		if err != nil {
			return err
		}
		return a.withBaseline(cmd.Context(), server, existing, func(held chosenBaseline) error { return a.prune(held, pruning, *dryRun) })
	}
	return cmd
}

func (a *app) pruning(server, age, copiesOf string) (review.Pruning, error) {
	pruning := review.Pruning{Server: server}
	switch {
	case age != "" && copiesOf != "":
		return pruning, errors.New("give --older-than or --copies-of, not both")
	case copiesOf != "" && len(a.cfg.Outputs.Kafka.Brokers) > 0:
		return pruning, errors.New("--copies-of works on a state directory; give --kafka-brokers ''")
	case copiesOf != "":
		followed, err := a.readBaseline(copiesOf)
		pruning.CopiesOf = &followed
		return pruning, err
	case age != "":
		duration, err := parseAge(age)
		pruning.Before = time.Now().Add(-duration)
		return pruning, err
	case server == "":
		return pruning, errors.New("say what to prune with --server, --older-than or both")
	}
	return pruning, nil
}

// parseAge reads whole days, or a duration as other settings have it.
func parseAge(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(strings.ToLower(text), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		duration = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("--older-than is %q, and must be an age such as 90d or 12h", text)
	}
	return duration, nil
}

func (a *app) prune(held chosenBaseline, pruning review.Pruning, dryRun bool) error {
	if held.store == nil {
		return errors.New("there is no baseline to prune")
	}
	pruned, err := review.Prune(held.store, pruning)
	if err != nil {
		return err
	}
	if !dryRun {
		// One server at a time, so that running taps are not kept out of the store for long.
		for _, p := range pruned {
			if err := held.add([]baseline.Batch{p.Batch}); err != nil {
				return err
			}
		}
	}
	return a.view().Pruned(pruned, dryRun)
}
