package spool

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcptap/internal/must"
	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

const queue = "hec-1"

func newSpool(t *testing.T, dir string) *Spool {
	s, err := New(Config{Dir: dir, Limit: 1 << 30, Queues: []string{queue}, OnLoss: func(l Loss) { t.Errorf("a loss: %+v", l) }})
	must.Succeed(t, err)
	t.Cleanup(s.Close)
	return s
}

// store appends one batch with an event of each rank given, and returns the events.
func store(t *testing.T, s *Spool, ranks ...Rank) []sinks.Event {
	var b Batch
	for n, rank := range ranks {
		b.Add(sinktest.Event(n), rank)
	}
	_, err := s.Append([]Entry{{&b, []string{queue}}}, false)
	must.Succeed(t, err)
	return b.AppendEvents(nil)
}

func drain(t *testing.T, s *Spool) (events []sinks.Event) {
	for {
		lease, err := s.Lease(queue)
		if must.Succeed(t, err); lease == nil {
			return events
		}
		parcel, err := lease.Read(nil)
		must.Succeed(t, err)
		must.Succeed(t, lease.Acknowledge(parcel))
		lease.Release()
		events = append(events, parcel.Events...)
	}
}

func TestAnyMixOfRanksKeepsItsOrder(t *testing.T) {
	s, rng := newSpool(t, filepath.Join(t.TempDir(), "odd ?#% name")), rand.New(rand.NewPCG(1, 2))
	var want []sinks.Event
	for range parcelRows {
		ranks := make([]Rank, 1+rng.IntN(6))
		for i := range ranks {
			ranks[i] = Rank(rng.IntN(4))
		}
		want = append(want, store(t, s, ranks...)...)
	}
	if diff := cmp.Diff(want, drain(t, s)); diff != "" {
		t.Error(diff)
	}
}

func TestTheLeaseOfASuspendedProcessExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		suspended, other := newSpool(t, dir), newSpool(t, dir)
		store(t, suspended, Page)
		lease, err := suspended.Lease(queue)
		must.Succeed(t, err)
		defer lease.Release()
		for range 2 {
			if _, err := other.Lease(queue); !errors.Is(err, ErrLeased) {
				t.Fatalf("Lease returned %v", err)
			}
			time.Sleep(leaseTime * 2 / 3)
		}
		first := drain(t, other)
		store(t, other, Routine)
		if second := drain(t, other); len(first) != 1 || len(second) != 1 {
			t.Errorf("%d events went out, and then %d", len(first), len(second))
		}
	})
}

func TestADeletedSpoolIsMadeAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	s := newSpool(t, dir)
	store(t, s, Routine)
	drain(t, s)
	must.Succeed(t, os.RemoveAll(dir))
	store(t, s, Page, Page)
	if n := len(drain(t, newSpool(t, dir))); n != 2 {
		t.Errorf("the next process found %d events", n)
	}
}

func TestTidyReturnsTheSpaceOfAnOutage(t *testing.T) {
	s := newSpool(t, t.TempDir())
	store(t, s, Routine)
	_, err := s.db.Exec("UPDATE batches SET data = zeroblob(?); DELETE FROM owed", 2*shrinkFrom)
	must.Succeed(t, err)
	_, err = s.Tidy()
	must.Succeed(t, err)
	if info, err := os.Stat(s.file()); err != nil || info.Size() > shrinkBelow {
		t.Errorf("the file is still large: %v", err)
	}
}

func FuzzMerge(f *testing.F) {
	f.Add("a\n\nb\n", "c\nd\n")
	f.Fuzz(func(t *testing.T, findings, routine string) {
		want := len(strings.FieldsFunc(findings+"\n"+routine, func(r rune) bool { return r == '\n' }))
		if got := len(merge(nil, []byte(findings), []byte(routine))); got != want {
			t.Errorf("%d lines became %d events", want, got)
		}
	})
}
