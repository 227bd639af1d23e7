package topic

import (
	"context"
	"errors"
	"fmt"
	"os"

	"mcptap/baseline"
	"mcptap/baseline/store"
)

// Store writes the update's records and findings to a store.
func (u *Update) Store(ctx context.Context, st *store.Store) error {
	return store.Patiently(ctx, func() error { return st.Write(&baseline.Batch{Records: u.Records, Findings: u.Findings}) })
}

// Edit gives work a temporary store that holds the topic, or one server of it, and publishes what work adds.
func (t *Topic) Edit(ctx context.Context, server string, work func(*store.Store) error) (err error) {
	dir, err := os.MkdirTemp("", "mcptap-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	st, err := store.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	reader := t.Reader()
	reader.Server = server
	if err := reader.CatchUp(ctx, func(u *Update) error { return u.Store(ctx, st) }); err != nil {
		return err
	}
	loaded, err := st.Cursor()
	if err != nil {
		return err
	}
	if err := work(st); err != nil {
		return err
	}
	updates, err := since(st, loaded)
	if err == nil {
		err = t.Publish(ctx, updates)
	}
	if err != nil {
		return fmt.Errorf("this did not reach the fleet, so run the command again: %w", err)
	}
	return nil
}

func since(st *store.Store, cursor int64) (Updates, error) {
	added, _, err := st.Since(cursor)
	if err != nil {
		return nil, err
	}
	updates := Updates{}
	for _, seen := range added.Sightings {
		u := updates.Of(seen.Server)
		u.Sightings = append(u.Sightings, seen)
		if text, err := st.Text(seen.Pin); err != nil {
			return nil, err
		} else if text != "" {
			u.AddText(seen.Pin, text)
		}
	}
	for _, decision := range added.Decisions {
		u := updates.Of(decision.Server)
		u.Decisions = append(u.Decisions, decision)
	}
	return updates, nil
}
