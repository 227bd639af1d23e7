package engine

import (
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"mcptap/baseline"
	"mcptap/baseline/journal"
	"mcptap/baseline/track"
	"mcptap/internal/mcp"
)

// These go into events, so they hold nothing from outside. The log has the cause.
var (
	errStoreUnread   = errors.New("the baseline store cannot be read, or is empty where there has been one")
	errSourceUnread  = errors.New("a baseline that the settings name cannot be read, or is empty where it had records")
	errUnwritable    = errors.New("the baseline store cannot take a record")
	errSourceLoading = fmt.Errorf("a followed baseline is still loading: %w", journal.ErrBusy)
)

// server is a tracked server, and its dealings with the journal.
type server struct {
	*track.Server
	// revision is the journal's, as of the last load or write.
	revision int64
	// loaded is unset until the records have been read, and stale is set once they have changed elsewhere.
	loaded, stale bool
	// readFault and writeFault are from the last attempts.
	readFault, writeFault error

	// foreign is set while the server's latest observation is that of a process with other sinks, and holds their queues.
	foreign []string

	backlog
	heldFor
	residence
	// spooling counts the announcements whose event may not yet survive a crash.
	spooling int
	ticking  bool
}

// servers is a cache of the journal and of the followed sources.
type servers struct {
	journal journal.Journal
	views   []journal.View
	byName  map[string]*server
	// pollFault is from the last poll, and polled is set once one has worked.
	pollFault error
	polled    bool
	// unadopted is set while a failure keeps the work of earlier processes from being judged ahead of this one's.
	unadopted bool

	unwritten unwritten
	clock     clock
	memory    memory
	index     index
	faults    faultLog
}

func (all *servers) get(name string) *server {
	srv := all.byName[name]
	if srv == nil {
		srv = &server{Server: track.NewServer(name)}
		all.byName[name] = srv
	}
	all.memory.touch(srv)
	return srv
}

// load makes sure that a server has its records. It fails if what is known could make a change pass for first sight.
func (all *servers) load(srv *server, out *track.Result) error {
	if !srv.loaded || srv.stale {
		err := all.read(srv, out)
		// What was read before is still worth judging by, and the verdict then comes with a page.
		if err != nil && (!srv.loaded || isBusy(err)) {
			return err
		}
	}
	for i := range all.views {
		if view := &all.views[i]; !view.Loaded && view.Fault == nil {
			return errSourceLoading
		}
	}
	if doubt := all.doubt(srv); doubt != nil && !errors.Is(doubt, errUnwritable) && !srv.HasReference() {
		return doubt
	}
	return nil
}

func (all *servers) knowledge(name string, unwritten []baseline.Record) (k track.Knowledge, revision int64, err error) {
	stored, err := all.journal.Load(name)
	if err != nil {
		return k, 0, all.readFailed(err)
	}
	k = track.Knowledge{Stored: stored.Records, Unwritten: unwritten}
	for i := range all.views {
		k.Followed = append(k.Followed, all.views[i].Of(name))
	}
	return k, stored.Revision, nil
}

func (all *servers) read(srv *server, out *track.Result) error {
	k, revision, err := all.knowledge(srv.Name(), srv.records)
	if err != nil {
		return err
	}
	if srv.loaded && !all.journal.Keeps() {
		k.Stored = srv.Records()
	}
	srv.Load(k, out)
	srv.revision = revision
	srv.loaded = true
	srv.stale = false
	srv.size = sizeOf(srv)
	all.memory.reweigh(srv)
	return nil
}

// readFailed logs a cause, and returns the error that an event may show.
func (all *servers) readFailed(cause error) error {
	if isBusy(cause) {
		return cause
	}
	all.faults.note("store_read", cause)
	return errStoreUnread
}

// unreadable says which part of the baseline cannot be read, if any.
func (all *servers) unreadable() error {
	if all.pollFault != nil || all.unadopted {
		return errStoreUnread
	}
	for i := range all.views {
		if all.views[i].Fault != nil {
			return errSourceUnread
		}
	}
	return nil
}

// doubt says which part of a server's baseline is failing, if any is.
func (all *servers) doubt(srv *server) error {
	if srv.stale {
		return errStoreUnread
	}
	if err := all.unreadable(); err != nil {
		return err
	}
	if srv.writeFault != nil {
		return errUnwritable
	}
	return nil
}

// restoreSession reads back a session that has outlived its place in memory, or the process that saw it begin.
func (all *servers) restoreSession(srv *server, o *observation) error {
	origin := o.origin()
	begins := o.Instructions != nil && origin.SessionSource != mcp.FromClient
	if begins || o.BlindSpot != nil {
		return nil
	}
	return all.restore(srv, origin.SessionID)
}

func (all *servers) restore(srv *server, sessionID string) error {
	if srv.Sessions.Has(sessionID) || !srv.Known() {
		return nil
	}
	offers, err := all.journal.Offers(srv.Name(), sessionID)
	// Once the store is known to have failed, every verdict comes with a page.
	if err != nil && all.pollFault == nil {
		return all.readFailed(err)
	}
	srv.Sessions.Restore(sessionID, offers)
	return nil
}

func (all *servers) text(srv *server, pin string) (string, error) {
	if text := srv.texts[pin]; text != "" {
		return text, nil
	}
	for i := range all.views {
		if text := all.views[i].Text(pin); text != "" {
			return text, nil
		}
	}
	text, err := all.journal.Text(pin)
	if err != nil {
		return "", all.readFailed(err)
	}
	return text, nil
}

// take files a step's records, and notes what else the step has changed.
func (all *servers) take(srv *server, result *track.Result, o *observation) {
	if len(result.Records) > 0 {
		all.unwritten.add(srv, result, o)
		if changesTraits(result.Records) {
			all.index.outdate(srv.Name())
		}
	}
	if o != nil {
		all.clock.saw(o.origin().Time)
	}
	all.clock.watch(srv)
	all.memory.reweigh(srv)
	if all.memory.sessionBytes > maxSessionBytes {
		all.memory.trimSessions(all.byName)
	}
}

func changesTraits(records []baseline.Record) bool {
	for _, record := range records {
		switch record.(type) {
		case *baseline.Sighting, *baseline.Serving, *baseline.Address:
			return true
		}
	}
	return false
}

// learn takes the journal's news. A server that has changed is read again when it is next needed.
func (all *servers) learn(news journal.News, err error) {
	if isBusy(err) {
		return
	}
	all.pollFault = err
	if err != nil {
		all.faults.note("store_read", err)
		return
	}
	if all.journal.Keeps() {
		all.unwritten.size = news.Size
	}
	if news.Replaced && all.polled {
		all.faults.log.Warn().Int("servers", news.Servers).Msg("another store has taken the baseline store's place, and is used from now on")
	}
	all.polled = true
	if news.Replaced {
		all.index = index{}
		for _, srv := range all.byName {
			srv.stale = true
		}
	}
	for name, revision := range news.Revisions {
		srv := all.byName[name]
		if srv != nil && srv.revision == revision {
			continue
		}
		all.index.outdate(name)
		if srv != nil {
			srv.stale = true
		}
	}
}

// faultLog counts the store's faults, and logs each new one.
type faultLog struct {
	log    zerolog.Logger
	counts map[string]uint64
	last   error
}

func (l *faultLog) note(reason string, err error) {
	l.counts[reason]++
	if l.last == nil || l.last.Error() != err.Error() {
		l.log.Error().Err(err).Msg("the baseline store failed, so the servers that are seen meanwhile page; it is tried again")
	}
	l.last = err
}
