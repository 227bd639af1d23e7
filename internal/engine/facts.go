package engine

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rs/zerolog"

	"mcptap/baseline/journal"
	"mcptap/internal/mcp"
)

const (
	// factsBlob has the format's version in its name.
	factsBlob  = "sessions/1"
	factsEvery = time.Second
	// factsShare keeps saving to a hundredth of the time, however many sessions there are.
	factsShare = 100
)

// blobStore keeps small pieces of state beside a journal.
type blobStore interface {
	LoadBlob(name string) ([]byte, error)
	SaveBlob(name string, value []byte) error
}

// FactKeeper carries each session's server version over a restart, without which an upgrade would page as unversioned.
type FactKeeper struct {
	blobs       blobStore
	withDecoder func(func(*mcp.Decoder))
	log         zerolog.Logger

	// revision is how far the stored copy goes.
	revision uint64
	next     time.Time
}

// KeepFacts restores a decoder's facts, and saves them as they change. The caller's Traffic calls Save at its End.
// It returns nil if the journal has no place for them.
func (e *Engine) KeepFacts(withDecoder func(func(*mcp.Decoder))) *FactKeeper {
	blobs, keeps := e.parts.Journal.(blobStore)
	if !keeps {
		return nil
	}
	k := &FactKeeper{blobs: blobs, withDecoder: withDecoder, log: e.parts.Log}
	var facts []mcp.Fact
	var blob []byte
	err := journal.Patiently(e.running, func() (err error) {
		blob, err = blobs.LoadBlob(factsBlob)
		return err
	})
	if err == nil && len(blob) > 0 {
		err = json.Unmarshal(blob, &facts)
	}
	if err != nil {
		k.log.Error().Err(err).Msg("the last run's sessions cannot be read, so their server versions are unknown")
	}
	withDecoder(func(d *mcp.Decoder) {
		d.Restore(facts)
		k.revision = d.Revision()
	})
	e.Every(factsEvery, func() {
		if time.Now().After(k.next) {
			k.save(e.running)
		}
	})
	return k
}

// Save stores the facts if they have changed. It does nothing for a nil keeper.
func (k *FactKeeper) Save() {
	if k != nil {
		ctx, cancel := context.WithTimeout(context.Background(), factsEvery)
		defer cancel()
		k.save(ctx)
	}
}

func (k *FactKeeper) save(ctx context.Context) {
	began := time.Now()
	var facts []mcp.Fact
	var revision uint64
	k.withDecoder(func(d *mcp.Decoder) {
		revision = d.Revision()
		if revision != k.revision {
			facts = d.Facts()
		}
	})
	if revision == k.revision {
		return
	}
	blob, err := json.Marshal(facts, jsontext.AllowInvalidUTF8(true))
	k.next = began.Add(factsShare * time.Since(began))
	if err == nil {
		err = journal.Patiently(ctx, func() error { return k.blobs.SaveBlob(factsBlob, blob) })
	}
	if err != nil {
		k.log.Warn().Err(err).Msg("the sessions' server versions were not saved")
		return
	}
	k.revision = revision
}
