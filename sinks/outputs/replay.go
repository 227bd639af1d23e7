package outputs

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/emitter"
	"mcptap/sinks/spool"
)

// DeadLetters are the events that one kind of sink has refused.
type DeadLetters struct {
	// ID is the name of their file, less its extension.
	ID     string `json:"id"`
	Events int    `json:"events"`
	Pages  int    `json:"pages"`
	// Damaged counts the lines that cannot be read, such as one that a crash cut short.
	Damaged     int       `json:"damaged,omitzero"`
	LastRefused time.Time `json:"last_refused"`
	LastError   string    `json:"last_error"`

	// paths are in order of age.
	paths []string
	// unaddressed is set if a letter does not name its queue.
	unaddressed bool
}

// DeadLetters returns those of every kind of sink that has any.
func (k *Keeper) DeadLetters() (all []DeadLetters, err error) {
	files, err := deadLetterFilesIn(k.stateDir)
	if err != nil {
		return nil, err
	}
	for _, name := range files {
		id, _, _ := strings.Cut(name, ".")
		i := slices.IndexFunc(all, func(d DeadLetters) bool { return d.ID == id })
		if i < 0 {
			i = len(all)
			all = append(all, DeadLetters{ID: id})
		}
		if err := all[i].addFile(filepath.Join(k.stateDir, name)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// deadLetterName leaves out a copy that a person or logrotate has made.
var deadLetterName = regexp.MustCompile(`^` + deadLetterPrefix + `[a-z]+\.jsonl(\.\d|\.replay-\w+)?$`)

// deadLetterFilesIn returns their names, the oldest first.
func deadLetterFilesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	modified := map[string]time.Time{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && deadLetterName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
			modified[entry.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(modified[a].Compare(modified[b]), strings.Compare(b, a)) })
	return names, err
}

func (d *DeadLetters) addFile(path string) error {
	d.paths = append(d.paths, path)
	damaged, err := readDeadLetters(path, func(letter *deadLetter, e *emitter.Event) {
		d.Events++
		if e.Type.IsPage(e.Route) {
			d.Pages++
		}
		d.LastRefused = letter.RefusedAt
		d.LastError = letter.Error
		d.unaddressed = d.unaddressed || letter.Queue == ""
	})
	d.Damaged += damaged
	return err
}

func readDeadLetters(path string, visit func(*deadLetter, *emitter.Event)) (damaged int, err error) {
	data, err := os.ReadFile(path)
	for line := range bytes.Lines(data) {
		var letter deadLetter
		var e emitter.Event
		if json.Unmarshal(line, &letter, jsontext.AllowInvalidUTF8(true)) == nil && emitter.ParseFlat(letter.Event, &e) == nil {
			visit(&letter, &e)
		} else if len(bytes.TrimSpace(line)) > 0 {
			damaged++
		}
	}
	return damaged, err
}

// Requeue puts each dead letter back in the spool, for the sink that refused it.
// One from an earlier release does not name that sink, and goes to the configured one of its kind.
func (k *Keeper) Requeue(d DeadLetters) error {
	kind := strings.TrimPrefix(d.ID, deadLetterPrefix)
	configured := k.destinationOfKind(kind)
	if d.unaddressed && configured == "" {
		return fmt.Errorf("%s does not say which %s sink its events were for, so name that as you would for a tap", d.ID, kind)
	}
	for _, path := range d.paths {
		// A running tap then starts a new file, and none of its letters is deleted unread.
		taken := filepath.Join(k.stateDir, d.ID+".jsonl.replay-"+rand.Text())
		if err := os.Rename(path, taken); err != nil {
			return err
		}
		if err := k.requeueFile(taken, configured); err != nil {
			return err
		}
		if err := os.Remove(taken); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keeper) requeueFile(path, configured string) error {
	var entries []spool.Entry
	filling := map[string]*spool.Batch{}
	_, err := readDeadLetters(path, func(letter *deadLetter, e *emitter.Event) {
		queue := cmp.Or(letter.Queue, configured)
		if filling[queue] == nil || filling[queue].Size() >= batchBytes {
			filling[queue] = new(spool.Batch)
			entries = append(entries, spool.Entry{Batch: filling[queue], Queues: []string{queue}})
		}
		filling[queue].Add(e, spool.RankOf(e))
	})
	if err == nil {
		_, err = k.spool.Append(entries, false)
	}
	return err
}

// Delete gives up dead letters.
func (d *DeadLetters) Delete() error {
	for _, path := range d.paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
