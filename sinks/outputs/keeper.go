package outputs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"mcptap/sinks/spool"
)

// Keeper does what a person asks with the backlogs and the dead letters of a state directory. It sends nothing.
type Keeper struct {
	stateDir string
	// queues are those of the configured sinks.
	queues []string
	spool  *spool.Spool
}

// NewKeeper touches nothing yet.
func NewKeeper(cfg Config, opts Options) (*Keeper, error) {
	k := &Keeper{stateDir: opts.StateDir, queues: cfg.Queues()}
	var err error
	k.spool, err = spool.New(spool.Config{
		Dir: spoolDir(opts.StateDir), Limit: cfg.SpoolLimit, Queues: k.queues, Report: opts.lossEvent,
		OnLoss: func(loss spool.Loss) { opts.Log.Error().Str("reason", loss.Reason).Msg(loss.Detail) },
	})
	return k, err
}

// Close releases the spool.
func (k *Keeper) Close() { k.spool.Close() }

// Backlogs returns what waits for each sink, whether or not that is configured.
func (k *Keeper) Backlogs() ([]spool.Backlog, error) {
	if _, err := os.Stat(spoolDir(k.stateDir)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return k.spool.Backlogs()
}

// Configured reports whether a backlog is for one of the configured sinks.
func (k *Keeper) Configured(b spool.Backlog) bool { return slices.Contains(k.queues, b.ID) }

// Find returns the one backlog whose ID begins with a prefix.
func (k *Keeper) Find(prefix string) (spool.Backlog, error) {
	all, err := k.Backlogs()
	if err != nil {
		return spool.Backlog{}, err
	}
	all = slices.DeleteFunc(all, func(b spool.Backlog) bool { return !strings.HasPrefix(b.ID, strings.ToLower(prefix)) })
	if len(all) != 1 || prefix == "" {
		return spool.Backlog{}, fmt.Errorf("that id matches %d backlogs in %s; give one that mcptap spool list shows", len(all), k.stateDir)
	}
	return all[0], nil
}

// Move gives a backlog to the configured sink of its kind, or else to the only one.
func (k *Keeper) Move(b spool.Backlog) error {
	heir := k.destinationOfKind(spool.Kind(b.ID))
	if all := spool.Carriers(k.queues, ""); heir == "" && len(all) == 1 {
		heir = all[0]
	}
	switch heir {
	case "":
		return errors.New("name the one sink that is to have the backlog, as you would for a tap: for example, with --hec-url")
	case b.ID:
		return errors.New("the backlog is for the configured sink already; mcptap spool replay sends it")
	}
	return k.spool.Move(b.ID, heir)
}

func (k *Keeper) destinationOfKind(kind string) string {
	for _, queue := range k.queues {
		if spool.Kind(queue) == kind {
			return spool.Destination(queue)
		}
	}
	return ""
}

// Drop gives up a backlog.
func (k *Keeper) Drop(b spool.Backlog) error { return k.spool.Drop(b.ID) }
