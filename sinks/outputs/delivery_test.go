package outputs

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks/sinktest"
	"mcptap/sinks/spool"
)

func deadHEC(t *testing.T) Config {
	cfg := DefaultConfig()
	cfg.HEC.URLs, cfg.HEC.Token = []secret.URL{secret.URL("http://" + sinktest.FreeAddress(t))}, sinktest.Token
	return cfg
}

// leave returns a state directory in which the events before end wait for a HEC that refused the token.
func leave(t *testing.T, cfg Config, end int) Options {
	opts := Options{StateDir: t.TempDir()}
	cfg.HEC.Token = "wrong"
	d := open(t, cfg, opts)
	appendMixed(d, 0, end)
	stored(t, d)
	wantError(t, exit(d), "kept in")
	return opts
}

func stored(t *testing.T, d *Delivery) {
	t.Helper()
	sinktest.Eventually(t, "all are durable", func() bool { return d.Durable() == d.Appended() })
}

func spoolFile(opts Options) string { return filepath.Join(opts.StateDir, "spool", "spool.db") }

func execute(t *testing.T, opts Options, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", spoolFile(opts)+"?_pragma=busy_timeout(60000)")
	must.Succeed(t, err)
	defer db.Close()
	_, err = db.Exec(statement)
	must.Succeed(t, err)
}

func TestADeadSinkHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s, dead := fileSubject(t), deadHEC(t)
	s.cfg.HEC = dead.HEC
	d := open(t, s.cfg, Options{StateDir: t.TempDir()})
	appendMixed(d, 0, 1000)
	sinktest.Eventually(t, "the file has all", func() bool { return d.Stats().Sinks[0].Pending == 0 })
	wantIDs(t, s.received(), 0, 1000)
	if stats := d.Stats(); stats.SpoolDepth != 1000 || d.Durable() != 1000 || d.Acknowledged() != 0 {
		t.Errorf("durable %d, acknowledged %d, %+v", d.Durable(), d.Acknowledged(), stats)
	}
	wantError(t, exit(d), "hec "+dead.HEC.URLs[0].String()+": 1000 events not delivered")
}

func TestProcessesShareASpool(t *testing.T) {
	t.Parallel()
	opts, shared, other := Options{StateDir: t.TempDir()}, hecSubject(t), hecSubject(t)
	const processes, each = 6, 300
	// The others must neither send their events to this one's HEC nor take over what it has not yet sent.
	var mended atomic.Bool
	other.misbehave(sinktest.Busy, func() bool { return !mended.Load() })
	apart := open(t, other.cfg, opts)
	appendMixed(apart, 9000, 9010)
	stored(t, apart)
	var wg sync.WaitGroup
	for p := range processes {
		wg.Go(func() {
			d, err := Open(shared.cfg, opts)
			if err == nil {
				appendMixed(d, p*each, (p+1)*each)
				err = d.Close(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	mended.Store(true)
	must.Succeed(t, apart.Close(t.Context()))
	wantIDs(t, shared.received(), 0, processes*each)
	wantIDs(t, other.received(), 9000, 9010)
	if n := len(shared.received()); n != processes*each {
		t.Errorf("%d events arrived, so some were sent twice", n)
	}
}

func TestProcessesWithOneURLKeepTheirOwnIndexes(t *testing.T) {
	t.Parallel()
	opts, r, cfg := Options{StateDir: t.TempDir()}, sinktest.NewReceiver(t), DefaultConfig()
	cfg.HEC.URLs, cfg.HEC.Token = []secret.URL{secret.URL(r.URL)}, "wrong"
	first := open(t, cfg, opts)
	first.Append(sinktest.Event(0))
	stored(t, first)
	cfg.HEC.Token, cfg.HEC.Index = sinktest.Token, "other"
	must.Succeed(t, open(t, cfg, opts).Close(t.Context()))
	wantError(t, exit(first), "1 event not delivered")
	if len(r.Events()) != 0 {
		t.Errorf("an event for the index mcp went to %s", r.Events()[0].Index)
	}
}

func TestAFullSpoolGivesUpRoutineEventsFirst(t *testing.T) {
	t.Parallel()
	for route, event := range map[string]func(int) *emitter.Event{"coverage": sinktest.Event, "page": func(n int) *emitter.Event {
		e := sinktest.Event(n)
		e.Verdict, e.Route = "new_tool", "review"
		return e
	}} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			const count = 6000
			s := hecSubject(t)
			s.cfg.SpoolLimit = minSpoolLimit
			var mended atomic.Bool
			s.misbehave(sinktest.Busy, func() bool { return !mended.Load() })
			state := t.TempDir()
			lock := NewSenderLock(state, s.cfg.Queues())
			d := open(t, s.cfg, Options{StateDir: state, Policy: Policy{YieldTo: &lock}})
			d.Append(sinktest.Page(0, "quiet"))
			awaitFault(t, d)
			// The lock keeps these out of any request, in which they could arrive although they were counted as lost.
			lock.While(t.Context(), func() {
				for n := 1; n < count; n++ {
					d.Append(event(n))
				}
				stored(t, d)
			})
			if used := d.Stats().SpoolBytes; used > minSpoolLimit {
				t.Errorf("the spool holds %d bytes", used)
			}
			mended.Store(true)
			finish(t, d)
			ids := numbers(s.received())
			if !slices.Contains(ids, 0) || !slices.Contains(ids, count-1) {
				t.Error("the page or the newest event was given up")
			}
			wantLoss(t, s.received(), "spool_full", route, count-len(ids))
		})
	}
}

func TestASpoolFullOfADeadSinksFindingsCostsAnotherSinkNothing(t *testing.T) {
	t.Parallel()
	const findings, count = 4000, 4500
	s := fileSubject(t)
	s.cfg.HEC, s.cfg.SpoolLimit = deadHEC(t).HEC, minSpoolLimit
	d := open(t, s.cfg, Options{StateDir: t.TempDir()})
	for n := range count {
		if n < findings {
			d.Append(sinktest.Finding(n))
		} else {
			d.Append(sinktest.Event(n))
		}
		if (n+1)%500 == 0 {
			sinktest.Eventually(t, "the file is owed nothing", func() bool { return d.Stats().Sinks[0].Pending == 0 })
		}
	}
	if d.Stats().Discards["spool_full"] == 0 {
		t.Error("the spool never filled")
	}
	wantError(t, exit(d), "kept in")
	wantIDs(t, s.received(), 0, count)
}

func TestARecordingLosesNothingToAFullSpoolOrASlowSink(t *testing.T) {
	t.Parallel()
	const count = 12000
	s := hecSubject(t)
	s.cfg.SpoolLimit = minSpoolLimit
	var requests atomic.Int32
	s.misbehave(sinktest.Slow, func() bool { return requests.Add(1) < 4 })
	d := open(t, s.cfg, Options{StateDir: t.TempDir(), Policy: RecordingPolicy()})
	appendMixed(d.Blocking(), 0, count)
	must.Succeed(t, d.Close(t.Context()))
	if ids := numbers(s.received()); len(ids) != count || len(d.Stats().Discards) != 0 {
		t.Errorf("%d events arrived, with the discards %v", len(ids), d.Stats().Discards)
	}
}

func TestARecordingGivesUpADeadSinkAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	const password = "s3cret-value"
	wrongToken, unreachable := hecSubject(t).cfg, DefaultConfig()
	wrongToken.HEC.Token = password
	unreachable.Elastic.URLs = []secret.URL{secret.URL("http://user:" + password + "@" + sinktest.FreeAddress(t) + "?key=" + password)}
	for name, c := range map[string]struct {
		cfg   Config
		state string
		want  []string
	}{
		"wrong token": {wrongToken, t.TempDir(), []string{"5000 events not delivered, kept in", "MCPTAP_HEC_TOKEN"}},
		"unreachable": {unreachable, "", []string{"5000 events not delivered and not kept", "unreachable"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var written bytes.Buffer
			d := open(t, c.cfg, Options{StateDir: c.state, Policy: RecordingPolicy(), Log: zerolog.New(zerolog.SyncWriter(&written))})
			appendMixed(d.Blocking(), 0, 5000)
			err := d.Close(context.Background())
			wantError(t, err, c.want...)
			if kept := c.state != ""; (d.Err() == nil) != kept || (d.Durable() == 5000) != kept {
				t.Errorf("Err is %v, and Durable %d", d.Err(), d.Durable())
			}
			written.WriteString(err.Error())
			_ = filepath.WalkDir(c.state, func(path string, entry fs.DirEntry, err error) error {
				if err != nil || path == c.state {
					return err
				}
				if info, _ := entry.Info(); info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
					t.Errorf("%s has the mode %s", path, info.Mode())
				}
				data, _ := os.ReadFile(path)
				written.Write(data)
				return nil
			})
			if strings.Contains(written.String(), password) {
				t.Errorf("the secret is in the log, the error or the state: %.600s", &written)
			}
		})
	}
}

func TestARefusalWithoutAStateDirectoryIsAnError(t *testing.T) {
	t.Parallel()
	s, e := hecSubject(t), sinktest.Event(77)
	s.poison(e)
	var log bytes.Buffer
	d := open(t, s.cfg, Options{Policy: RecordingPolicy(), Log: zerolog.New(zerolog.SyncWriter(&log))})
	d.Blocking().Append(e)
	wantError(t, d.Close(t.Context()), "1 event set aside and not kept", "Invalid data format")
	wantLoss(t, s.received(), "refused", "coverage", 1)
	if !strings.Contains(log.String(), e.Pin) {
		t.Errorf("the log lacks the event: %s", &log)
	}
}

func TestARotatedTokenIsPickedUp(t *testing.T) {
	t.Parallel()
	s := hecSubject(t)
	s.cfg.HEC.TokenFile = filepath.Join(t.TempDir(), "token")
	must.Succeed(t, os.WriteFile(s.cfg.HEC.TokenFile, []byte("expired\n"), 0o600))
	d := open(t, s.cfg, Options{StateDir: t.TempDir()})
	appendMixed(d, 0, 10)
	sinktest.Eventually(t, "the token is refused", func() bool { return d.Stats().Sinks[0].LastError != "" })
	must.Succeed(t, os.WriteFile(s.cfg.HEC.TokenFile, []byte("\ufeff"+sinktest.Token+"\r\n"), 0o600))
	must.Succeed(t, d.Close(t.Context()))
	wantIDs(t, s.received(), 0, 10)
}

func TestADamagedSpoolRecovers(t *testing.T) {
	t.Parallel()
	const count, page = 1000, 4096
	s := hecSubject(t)
	intact, err := os.ReadFile(spoolFile(leave(t, s.cfg, count)))
	must.Succeed(t, err)
	damaged := map[string][]byte{"cut short": intact[:len(intact)/2]}
	for start := 0; start < len(intact); start += page {
		damaged[fmt.Sprint("page at ", start)] = slices.Concat(intact[:start], bytes.Repeat([]byte{0xAB}, page), intact[start+page:])
	}
	salvaged := 0
	for name, data := range damaged {
		opts := Options{StateDir: t.TempDir()}
		before := len(s.received())
		must.Succeed(t, errors.Join(os.Mkdir(filepath.Dir(spoolFile(opts)), 0o700), os.WriteFile(spoolFile(opts), data, 0o600)))
		d := open(t, s.cfg, opts)
		d.Append(sinktest.Event(count))
		must.Succeed(t, d.Close(t.Context()))
		received := s.received()[before:]
		ids := slices.Compact(slices.Sorted(slices.Values(numbers(received))))
		reported := slices.ContainsFunc(received, func(e emitter.Event) bool { return e.Reason == "spool_damaged" })
		if !slices.Contains(ids, count) || (len(ids) <= count && !reported) || d.Stats().SpoolError != "" {
			t.Errorf("%s: %d events arrived, and a report: %t; %+v", name, len(ids), reported, d.Stats())
		}
		salvaged += len(ids)
	}
	if salvaged < count*len(damaged)/2 {
		t.Errorf("only %d events were saved from %d spools of %d", salvaged, len(damaged), count)
	}
}

func TestANewerSpoolIsRefused(t *testing.T) {
	t.Parallel()
	opts := leave(t, deadHEC(t), 1)
	execute(t, opts, "PRAGMA user_version = 3")
	opts.Policy = RecordingPolicy()
	if _, err := Open(deadHEC(t), opts); !errors.Is(err, spool.ErrNewer) {
		t.Errorf("Open returned %v", err)
	}
}

func TestEventsFlowWhileTheSpoolCannotBeUsed(t *testing.T) {
	t.Parallel()
	opts, s := Options{StateDir: t.TempDir()}, hecSubject(t)
	obstacle := filepath.Join(opts.StateDir, "spool")
	must.Succeed(t, os.WriteFile(obstacle, nil, 0o600))
	d := open(t, s.cfg, opts)
	appendMixed(d, 0, 100)
	sinktest.Eventually(t, "all are acknowledged", func() bool { return d.Acknowledged() == 100 })
	if d.Stats().SpoolError == "" {
		t.Error("the fault does not show")
	}
	var mended atomic.Bool
	s.misbehave(sinktest.Busy, func() bool { return !mended.Load() })
	appendMixed(d, 100, 200)
	must.Succeed(t, os.Remove(obstacle))
	stored(t, d)
	mended.Store(true)
	must.Succeed(t, d.Close(t.Context()))
	wantIDs(t, s.received(), 0, 200)
}

func TestCloseDoesNotWaitForALockedSpool(t *testing.T) {
	t.Parallel()
	opts := leave(t, deadHEC(t), 1)
	db, err := sql.Open("sqlite", spoolFile(opts))
	must.Succeed(t, err)
	defer db.Close()
	_, err = db.Exec("BEGIN EXCLUSIVE")
	must.Succeed(t, err)
	d := open(t, deadHEC(t), opts)
	appendMixed(d, 0, 5)
	wantError(t, d.Close(expired()), "5 events not delivered and not kept")
	if d.Durable() != 0 {
		t.Errorf("%d events count as durable", d.Durable())
	}
}

func TestFullMemoryGivesUpRoutineEventsFirst(t *testing.T) {
	t.Parallel()
	r, w := io.Pipe()
	d := Lines(w, Options{})
	large := sinktest.Event(0)
	large.Text = strings.Repeat("x", 1<<20)
	const count = 30
	for range count {
		d.Append(large)
	}
	d.Append(sinktest.Finding(1))
	go func() { w.CloseWithError(d.Close(t.Context())) }()
	out, err := io.ReadAll(r)
	must.Succeed(t, err)
	events := sinktest.ParseLines(t, out)
	wantIDs(t, events, 0, 2)
	wantLoss(t, events, "memory_full", "coverage", count+1-len(numbers(events)))
}

func TestBlockingLosesNothingOfAListingLargerThanMemory(t *testing.T) {
	t.Parallel()
	r, w := io.Pipe()
	d := Lines(w, Options{Policy: RecordingPolicy()})
	const count = 4
	go func() {
		for n := range count {
			large := sinktest.Event(n)
			large.Text = strings.Repeat("x", rankBytes)
			d.Blocking().Append(large)
		}
		w.CloseWithError(d.Close(t.Context()))
	}()
	out, err := io.ReadAll(r)
	must.Succeed(t, err)
	wantIDs(t, sinktest.ParseLines(t, out), 0, count)
}

func TestOnlyFailEarlyRefusesABadPath(t *testing.T) {
	t.Parallel()
	obstacle := filepath.Join(t.TempDir(), "obstacle")
	must.Succeed(t, os.WriteFile(obstacle, nil, 0o600))
	for name, c := range map[string]struct{ output, state string }{
		"output": {filepath.Join(obstacle, "events"), t.TempDir()},
		"spool":  {filepath.Join(t.TempDir(), "events"), obstacle},
	} {
		cfg := DefaultConfig()
		cfg.File.Path = c.output
		if _, err := Open(cfg, Options{StateDir: c.state, Policy: Policy{FailEarly: true}}); err == nil {
			t.Errorf("Open took a bad path for the %s", name)
		}
		must.Succeed(t, exit(open(t, cfg, Options{StateDir: c.state})))
	}
}

func TestLinesFailsOnAClosedPipe(t *testing.T) {
	t.Parallel()
	r, w := io.Pipe()
	r.CloseWithError(syscall.EPIPE)
	d := Lines(w, Options{Policy: RecordingPolicy()})
	appendMixed(d.Blocking(), 0, 3)
	wantError(t, d.Close(t.Context()), "3 events not delivered", "broken pipe")
}

func TestValidateNamesTheSetting(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"--spool-limit":           func(c *Config) { c.SpoolLimit = 1 },
		"--output-format":         func(c *Config) { c.File.Format = "xml" },
		"--hec-url must":          func(c *Config) { c.HEC.URLs = []secret.URL{"user:hunter2@splunk:8088"} },
		"MCPTAP_HEC_TOKEN":        func(c *Config) { c.HEC.Token = "" },
		"--hec-token-file":        func(c *Config) { c.HEC.TokenFile = "absent" },
		"--hec-ca-file":           func(c *Config) { c.HEC.CAFile = "config.go" },
		"--hec-environment-index": func(c *Config) { c.HEC.Indexes = []string{"dev"} },
		"--kafka-brokers":         func(c *Config) { c.Kafka.Brokers = []string{"kafka://u:hunter2@host:9092"} },
		"--kafka-compression":     func(c *Config) { c.Kafka.Compression = "rar" },
		"--kafka-format":          func(c *Config) { c.Kafka.Format = "avro" },
		"--kafka-sasl":            func(c *Config) { c.Kafka.Username, c.Kafka.Password = "u", "hunter2" },
		"--elastic-cloud-id":      func(c *Config) { c.Elastic.CloudID = "name:???" },
		"--elastic-namespace":     func(c *Config) { c.Elastic.URLs, c.Elastic.Namespace = c.HEC.URLs, "A-b" },
	} {
		cfg := deadHEC(t)
		cfg.Kafka.Brokers = []string{"127.0.0.1:1"}
		must.Succeed(t, cfg.Validate())
		change(&cfg)
		err := cfg.Validate()
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}
