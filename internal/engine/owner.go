package engine

import (
	"slices"
	"strings"
)

// owner is a process that is to report some findings, and the queues of the sinks that they are for.
type owner struct {
	process string
	queues  []string
}

func (o owner) String() string { return strings.Join(append([]string{o.process}, o.queues...), " ") }

func parseOwner(text string) owner {
	process, queues, _ := strings.Cut(text, " ")
	return owner{process, strings.Fields(queues)}
}

// owner names this process to the others that share its journal.
func (e *Engine) owner() owner {
	if e.parts.Inbox == nil {
		return owner{}
	}
	return owner{e.parts.Inbox.Owner(), e.parts.Queues}
}

// of returns the owner of what a server finds just now.
func (o owner) of(srv *server) owner {
	if srv.foreign != nil {
		o.queues = srv.foreign
	}
	return o
}

// foreign returns another process's queues, or nil if this one's sinks will do: they are the same, or it had none.
func (o owner) foreign(queues []string) []string {
	if len(queues) == 0 || slices.Equal(queues, o.queues) {
		return nil
	}
	return queues
}

// speakFor sends a server's further events to the sinks of the process behind a receipt, which is nil for some of this one's own.
// A change is one event, so it ends where those sinks change.
func (s *shard) speakFor(srv *server, r *receipt) {
	var foreign []string
	if r != nil {
		foreign = r.foreign
	}
	if slices.Equal(foreign, srv.foreign) {
		return
	}
	srv.CloseChange(&s.result)
	s.commit(srv, nil)
	srv.foreign = foreign
}
