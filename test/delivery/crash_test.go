package delivery

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcptap/emitter"
	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/sinks/outputs"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

// TestMain makes the test binary the process to be killed, when it is started as one.
func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == "victim" {
		first, _ := strconv.Atoi(os.Args[4])
		fmt.Fprintln(os.Stderr, victim(os.Args[2], os.Args[3], first))
		os.Exit(1)
	}
	m.Run()
}

func toHEC(url string) outputs.Config {
	cfg := outputs.DefaultConfig()
	cfg.HEC.URLs, cfg.HEC.Token = []secret.URL{secret.URL(url)}, sinktest.Token
	return cfg
}

func mixed(n int) *emitter.Event {
	if n%50 == 0 {
		return sinktest.Finding(n)
	}
	return sinktest.Event(n)
}

// victim appends events without end, and prints how many are durable.
func victim(state, url string, first int) error {
	d, err := outputs.Open(toHEC(url), outputs.Options{StateDir: state})
	for n := first; err == nil; n++ {
		if d.Append(mixed(n)); n%10 == 0 {
			_, err = fmt.Println(d.Durable())
			time.Sleep(time.Millisecond)
		}
	}
	return err
}

// runAndKill lets a victim get some events durable, kills it a little later, and returns how many it vouched for.
func runAndKill(state, url string, first int, life time.Duration) (durable int, err error) {
	cmd := exec.Command(os.Args[0], "victim", state, url, strconv.Itoa(first))
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	kill := time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		n, _ := strconv.Atoi(lines.Text())
		if durable == 0 && n > 0 {
			kill.Reset(life)
		}
		durable = max(durable, n)
	}
	if err := cmd.Wait(); cmd.ProcessState.Exited() || durable == 0 {
		return 0, fmt.Errorf("the victim ended with %d durable events: %w", durable, err)
	}
	return durable, nil
}

func TestKillsLoseNoSpooledEvent(t *testing.T) {
	const kills, sideBySide, numbersEach = 200, 2, 1_000_000
	receiver, state := sinktest.NewReceiver(t), t.TempDir()
	faults := []sinktest.Fault{sinktest.None, sinktest.None, sinktest.None, sinktest.Busy, sinktest.Reset, sinktest.Cut, sinktest.Partly, sinktest.Denied}
	rng := rand.New(rand.NewPCG(1, 1))
	receiver.Misbehave(func() sinktest.Fault { return faults[rng.IntN(len(faults))] })

	var durable [kills]int
	var wg sync.WaitGroup
	for lane := range sideBySide {
		wg.Go(func() {
			lives := rand.New(rand.NewPCG(2, uint64(lane)))
			for run := lane; run < kills && !t.Failed(); run += sideBySide {
				var err error
				if durable[run], err = runAndKill(state, receiver.URL, run*numbersEach, time.Duration(lives.IntN(80_000))*time.Microsecond); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	receiver.Misbehave(func() sinktest.Fault { return sinktest.None })
	must.Succeed(t, open(t, toHEC(receiver.URL), outputs.Options{StateDir: state, Policy: outputs.RecordingPolicy()}).Close(t.Context()))

	arrived, received := map[int]bool{}, receiver.Events()
	for _, e := range received {
		if e.Type == emitter.Probe {
			continue
		}
		n, err := strconv.Atoi(e.ID)
		if err != nil || string(e.AppendFlat(nil)) != string(mixed(n).AppendFlat(nil)) {
			t.Fatalf("an event that was never sent: %+v", e)
		}
		arrived[n] = true
	}
	for run, count := range durable {
		for n := range count {
			if !arrived[run*numbersEach+n] {
				t.Fatalf("run %d had %d events durable, and its event %d never arrived", run, count, n)
			}
		}
	}
	t.Logf("%d kills: %d events, and %d duplicates", kills, len(arrived), len(received)-len(arrived))
}

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", dir).CombinedOutput(); err != nil {
		services.Missing(t, fmt.Sprintf("cannot mount a small disk: %s", out))
	}
	t.Cleanup(func() { must.Succeed(t, exec.Command("umount", "--lazy", dir).Run()) })
	return dir
}

func TestTheSpoolFillsItsDisk(t *testing.T) {
	const count = 30_000
	receiver := sinktest.NewReceiver(t)
	var fault atomic.Value
	fault.Store(sinktest.Busy)
	receiver.Misbehave(func() sinktest.Fault { return fault.Load().(sinktest.Fault) })
	d := open(t, toHEC(receiver.URL), outputs.Options{StateDir: smallDisk(t)})
	for n := range count {
		if d.Append(mixed(n)); n%3000 == 0 {
			sinktest.Eventually(t, "all are durable", func() bool { return d.Durable() == d.Appended() })
		}
	}
	fault.Store(sinktest.None)
	must.Succeed(t, d.Close(t.Context()))

	arrived, reported := map[string]bool{}, 0
	for _, e := range receiver.Events() {
		if e.Type != emitter.Loss {
			arrived[e.ID] = true
		} else if reported += e.Count; e.Reason != "disk_full" || e.Route != "coverage" {
			t.Errorf("an unexpected loss: %+v", e)
		}
	}
	for n := 0; n < count; n += 50 {
		if !arrived[strconv.Itoa(n)] {
			t.Fatalf("the finding %d was lost", n)
		}
	}
	if reported == 0 || len(arrived)+reported < count {
		t.Errorf("of %d events, %d arrived and %d were reported lost", count, len(arrived), reported)
	}
}

func TestSomethingElseFillsTheDisk(t *testing.T) {
	for _, when := range []string{"before the start", "while running"} {
		t.Run(when, func(t *testing.T) {
			const count = 3000
			disk, receiver := smallDisk(t), sinktest.NewReceiver(t)
			hog := filepath.Join(disk, "hog")
			fill := func(now string) {
				if now == when && os.WriteFile(hog, make([]byte, 2<<20), 0o600) == nil {
					t.Fatal("the disk is not full")
				}
			}
			fill("before the start")
			d := open(t, toHEC(receiver.URL), outputs.Options{StateDir: disk})
			fill("while running")
			for n := range count {
				d.Append(mixed(n))
			}
			sinktest.Eventually(t, "all are acknowledged", func() bool { return d.Acknowledged() == count })
			if stats := d.Stats(); len(receiver.Events()) != count || !strings.Contains(stats.SpoolError, "the disk is full") {
				t.Errorf("%d events arrived; %+v", len(receiver.Events()), stats)
			}

			must.Succeed(t, os.Remove(hog))
			receiver.Misbehave(func() sinktest.Fault { return sinktest.Denied })
			d.Append(mixed(count))
			sinktest.Eventually(t, "the spool works again", func() bool { return d.Durable() == count+1 && d.Stats().SpoolError == "" })
			if err := d.Close(t.Context()); err == nil || !strings.Contains(err.Error(), "1 event not delivered, kept in") {
				t.Errorf("Close returned %v", err)
			}
		})
	}
}

func TestAFileOnAFullDiskKeepsWholeLines(t *testing.T) {
	const count = 300
	disk, cfg := smallDisk(t), outputs.DefaultConfig()
	hog := filepath.Join(disk, "hog")
	must.Succeed(t, os.WriteFile(hog, make([]byte, 900<<10), 0o600))
	cfg.File.Path = filepath.Join(disk, "events.jsonl")
	d := open(t, cfg, outputs.Options{StateDir: t.TempDir()})
	var want []byte
	for n := range count {
		d.Append(mixed(n))
		want = append(mixed(n).AppendFlat(want), '\n')
	}
	sinktest.Eventually(t, "the fault shows", func() bool { return strings.Contains(d.Stats().Sinks[0].LastError, "no space left") })
	must.Succeed(t, os.Remove(hog))
	must.Succeed(t, d.Close(t.Context()))
	if got, err := os.ReadFile(cfg.File.Path); err != nil || string(got) != string(want) {
		t.Errorf("the file has %d bytes, not %d: %v", len(got), len(want), err)
	}
}
