package engine

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
)

const (
	// Records are written at once, and the counts of who was served what far less often.
	usesEvery = 5 * time.Second
	// maxRounds bounds how often in a row a write gives way to other processes that wrote about the same server.
	maxRounds = 8
)

var errOvertaken = errors.Join(journal.ErrBusy, errors.New("other processes keep changing the same servers"))

// writer does an engine's writing and polling of the journal, outside the shard's lock.
type writer struct {
	engine *Engine
	wake   chan struct{}

	writing, polling sync.Mutex
	// stalled is set while the last write failed or was kept out.
	stalled     atomic.Bool
	usesWritten time.Time
}

func (w *writer) usesDue(now time.Time) bool {
	if now.Sub(w.usesWritten).Abs() < usesEvery {
		return false
	}
	w.usesWritten = now
	return true
}

// poll learns what other processes have written.
func (w *writer) poll() {
	w.polling.Lock()
	defer w.polling.Unlock()
	news, err := w.engine.parts.Journal.Poll()
	w.engine.locked(func(s *shard) {
		s.servers.learn(news, err)
		if err == nil {
			w.engine.storeDiscards = news.Discards
		}
	})
}

// writeUrgent leaves a stalled journal to Sync.
func (w *writer) writeUrgent() {
	if !w.stalled.Load() {
		// A failure has paged, and the records wait for the next time.
		_ = w.write(false)
	}
}

// write returns nil once the journal has every record that was made before the call.
func (w *writer) write(withUses bool) (err error) {
	w.writing.Lock()
	defer w.writing.Unlock()
	err = errOvertaken
	for round := 0; round < maxRounds && errors.Is(err, errOvertaken); round++ {
		err = w.append(withUses)
	}
	w.stalled.Store(err != nil)
	return err
}

func (w *writer) append(withUses bool) error {
	var writes []write
	var batches []baseline.Batch
	w.engine.locked(func(s *shard) { writes, batches = s.servers.unwritten.take(w.engine.owner(), withUses) })
	if len(batches) == 0 {
		return nil
	}
	revisions, err := w.engine.parts.Journal.Append(batches)
	w.engine.locked(func(s *shard) {
		if err != nil {
			s.writeFailed(writes, err)
			return
		}
		for i, write := range writes {
			if !s.written(write, batches[i].Revision, revisions[i]) {
				err = errOvertaken
			}
		}
		w.engine.adopter.settle()
	})
	return err
}

// written takes the journal's answer for one server, and reports whether it took the records.
func (s *shard) written(w write, before, after int64) bool {
	srv := w.server
	if after == journal.Behind {
		s.reload(srv)
		return false
	}
	if srv.revision == before {
		srv.revision = after
	}
	s.servers.unwritten.settle(w)
	return true
}

// writeFailed pages for each server that has lost more than counts, unless the journal is only busy.
func (s *shard) writeFailed(writes []write, err error) {
	if !isBusy(err) {
		s.servers.faults.note("store_write", err)
	}
	for _, w := range writes {
		s.servers.unwritten.compact(w.server)
		if !isBusy(err) && w.server.awaitsEssential() && w.server.writeFault == nil {
			s.reportUnwritten(w.server, err)
		}
	}
}

func (s *shard) reportUnwritten(srv *server, err error) {
	srv.writeFault = err
	if srv.settings != nil {
		srv.Unreadable(track.Observation{Origin: new(srv.origin), Settings: srv.settings}, errUnwritable.Error(), &s.result)
		s.commit(srv, nil)
	}
}

// Flush writes the records that have been made so far, apart from the counts of who was served what.
func (e *Engine) Flush() error { return e.writer.write(false) }
