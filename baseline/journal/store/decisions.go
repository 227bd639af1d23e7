package store

import (
	"slices"

	"mcptap/baseline"
)

// act is what the decisions that one person took at one moment share.
type act struct {
	by, reason string
	outcome    baseline.Outcome
	at         int64
}

// decide writes one row for each act, which makes approving a whole inventory quick.
func (w *serverWriter) decide(decisions []*baseline.Decision) {
	var acts []act
	entries := map[act][]baseline.Entry{}
	for _, d := range decisions {
		a := act{d.By, d.Reason, d.Outcome, d.At.UnixMicro()}
		if entries[a] == nil {
			acts = append(acts, a)
		}
		entries[a] = append(entries[a], baseline.Entry{ToolKey: d.ToolKey, Pin: d.Pin})
	}
	for _, a := range acts {
		if fresh := w.notYetIn(a, entries[a]); len(fresh) > 0 {
			w.seq++
			w.exec("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", w.seq, w.name, a.at, a.by, a.outcome, a.reason, pack((*codec).entries, &fresh))
		}
	}
}

// notYetIn returns the distinct entries of which the store has no record for this act.
func (w *serverWriter) notYetIn(a act, entries []baseline.Entry) (fresh []baseline.Entry) {
	held := w.decisions("server = ? AND decided_at = ? AND decided_by = ? AND outcome = ?", w.name, a.at, a.by, a.outcome)
	known := make(map[baseline.Entry]bool, len(held)+len(entries))
	for i := range held {
		known[baseline.Entry{ToolKey: held[i].ToolKey, Pin: held[i].Pin}] = true
	}
	for _, e := range entries {
		if !known[e] {
			known[e] = true
			fresh = append(fresh, e)
		}
	}
	return fresh
}

// retractDecisions writes the server's decisions again, less those with the given keys.
func (w *serverWriter) retractDecisions(keys map[string]bool) {
	held := w.decisions("server = ?", w.name)
	w.exec("DELETE FROM decisions WHERE server = ?", w.name)
	var kept []*baseline.Decision
	for i := range held {
		if !keys[held[i].Key()] {
			kept = append(kept, &held[i])
		}
	}
	w.decide(kept)
}

func (w *writer) decisions(condition string, args ...any) (held []baseline.Decision) {
	if w.err == nil {
		held, w.err = readDecisions(w.tx, condition, args...)
	}
	return held
}

// Decided returns the DefinitionKey of each of a server's definitions that has a decision.
func (s *Store) Decided(server string) (map[string]bool, error) {
	decisions, err := readDecisions(s.db, "server = ?", server)
	return definitionKeys(decisions), s.explain(err)
}

func definitionKeys(decisions []baseline.Decision) map[string]bool {
	keys := make(map[string]bool, len(decisions))
	for i := range decisions {
		keys[baseline.DefinitionKey(decisions[i].ToolKey, decisions[i].Pin)] = true
	}
	return keys
}

func readDecisions(q querier, condition string, args ...any) ([]baseline.Decision, error) {
	var acts [][]baseline.Decision
	var d baseline.Decision
	var at int64
	var packed string
	err := scan(q, "SELECT server, decided_at, decided_by, outcome, reason, CAST(entries AS TEXT) FROM decisions WHERE "+condition, args,
		[]any{&d.Server, &at, &d.By, &d.Outcome, &d.Reason, &packed}, func() error {
			entries, err := unpackEntries(packed)
			d.At = fromMicros(at)
			decisions := make([]baseline.Decision, len(entries))
			for i, e := range entries {
				d.ToolKey = e.ToolKey
				d.Pin = e.Pin
				decisions[i] = d
			}
			acts = append(acts, decisions)
			return err
		})
	return slices.Concat(acts...), err
}
