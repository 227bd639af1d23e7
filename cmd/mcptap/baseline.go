package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"mcptap/baseline"
	"mcptap/baseline/export"
	"mcptap/baseline/review"
	"mcptap/baseline/terminal"
)

func (a *app) baselineCommand() *cobra.Command {
	cmd := group("baseline", "Review changes, decide on them, and move the baseline between machines",
		a.listCommand(),
		a.diffCommand(),
		a.decideCommand("approve", baseline.Approve, "Make a change, or one definition, a reference"),
		a.decideCommand("reject", baseline.Reject, "Page whenever a change, or one definition, is served"),
		a.historyCommand(),
		a.reportCommand(),
		a.exportCommand(),
		a.importCommand(),
		a.pruneCommand(),
		a.pushCommand(),
		a.pullCommand(),
	)
	cmd.Long = cmd.Short + ".\nAn ID is a change_id or a tool_sha256, or its first 12 or more digits.\n" +
		"With --kafka-brokers the commands work on the fleet's baseline, and otherwise on the state directory."
	a.topicFlags(cmd.PersistentFlags())
	return cmd
}

// serverFlag adds --server, and returns the function that gives its value.
func serverFlag(cmd *cobra.Command) func() (string, error) {
	server := cmd.Flags().String("server", "", "Only the server with this mcp_server name")
	return func() (string, error) {
		// Either slip would otherwise widen a decision to every server.
		if cmd.Flags().Changed("server-name") || cmd.Flags().Changed("server") && *server == "" {
			return "", errors.New("to choose a server, give --server and its name")
		}
		return baseline.ServerName(*server), nil
	}
}

// reviewing completes a command that works on the review queue. A --baseline file is seen beside the store, and stays apart from it.
func (a *app) reviewing(cmd *cobra.Command, decides bool, work func(b *review.Baseline, held chosenBaseline, args []string) error) *cobra.Command {
	chosen := serverFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		opts := review.Options{Rules: a.cfg.Tracking.Servers, Now: time.Now()}
		opts.Server, err = chosen()
		if err == nil && a.cfg.Baseline != "" {
			opts.Followed, err = a.readBaseline(a.cfg.Baseline)
		}
		if err != nil {
			return err
		}
		how := existing
		if decides && a.cfg.Baseline != "" {
			how = creating
		}
		return a.withBaseline(cmd.Context(), opts.Server, how, func(held chosenBaseline) error {
			opts.Store = held.store
			b, err := review.Load(opts)
			if err != nil {
				return err
			}
			return work(b, held, args)
		})
	}
	return cmd
}

func (a *app) view() *terminal.View {
	width, _ := terminalWidth(a.stdout)
	return terminal.New(a.stdout, width, colour(a.stdout))
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List changes, the pending first", Args: cobra.NoArgs}
	all := cmd.Flags().Bool("all", false, "Show every change, and every definition of the pending ones")
	asJSON := cmd.Flags().Bool("json", false, "Write every change as a JSON array")
	return a.reviewing(cmd, false, func(b *review.Baseline, _ chosenBaseline, _ []string) error {
		if *asJSON {
			return export.Changes(a.stdout, b.Changes)
		}
		return a.view().List(b, *all)
	})
}

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "diff [ID...]", Short: "Show changes word by word, and who was served them; with no ID, the pending ones"}
	limit := cmd.Flags().Uint16("limit", 500, "Most definitions to show, or 0 for all")
	return a.reviewing(cmd, false, func(b *review.Baseline, _ chosenBaseline, ids []string) error {
		changes, err := b.Select(ids)
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			changes = b.Pending()
		}
		return a.view().Diff(b, changes, int(*limit))
	})
}

func (a *app) decideCommand(name string, outcome baseline.Outcome, short string) *cobra.Command {
	cmd := &cobra.Command{Use: name + " ID...", Short: short}
	request := review.Request{Outcome: outcome}
	cmd.Flags().StringVar(&request.Reason, "reason", "", "Why, such as a ticket number")
	cmd.Flags().StringVar(&request.By, "by", "", "Who decides (default: your user name)")
	if outcome == baseline.Approve {
		cmd.Flags().BoolVar(&request.All, "all", false, "Approve every pending change that did not page; rejections stand")
	}
	return a.reviewing(cmd, true, func(b *review.Baseline, held chosenBaseline, ids []string) error {
		if me, err := user.Current(); err == nil && request.By == "" {
			request.By = me.Username
		}
		if request.By == "" {
			request.By = fmt.Sprint("uid ", os.Getuid())
		}
		request.IDs = ids
		result, err := b.Decide(request)
		if err == nil && len(result.Decided) > 0 {
			err = held.add(result.Records.Batches())
			if err == nil && a.cfg.Baseline != "" && len(a.cfg.Outputs.Kafka.Brokers) == 0 {
				fmt.Fprintf(a.stderr, "mcptap: the decision is in the state directory; to share it, run mcptap baseline export --baseline %[1]s -o %[1]s\n", a.cfg.Baseline)
			}
		}
		if err != nil {
			return err
		}
		return a.view().Decided(outcome, result)
	})
}

func (a *app) historyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history [ID...]", Short: "Show who decided what, the newest first"}
	asJSON := cmd.Flags().Bool("json", false, "Write a JSON array")
	return a.reviewing(cmd, false, func(b *review.Baseline, _ chosenBaseline, ids []string) error {
		changes, err := b.Select(ids)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return export.History(a.stdout, b.History(changes))
		}
		return a.view().History(b.History(changes))
	})
}
