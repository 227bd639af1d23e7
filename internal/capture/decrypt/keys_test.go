package decrypt

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

func line(n int) string { return fmt.Sprintf("CLIENT_RANDOM %064x %096x\n", n, 0xabc000+n) }

func idOf(n int) secretID {
	id := secretID{label: labelMaster}
	binary.BigEndian.PutUint32(id.random[28:], uint32(n))
	return id
}

func writeFile(t *testing.T, path string, flag int, text string) {
	t.Helper()
	file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600))
	if _, err := file.WriteString(text); errors.Join(err, file.Close()) != nil {
		t.Fatal(err)
	}
}

func follow(t *testing.T) (*Keys, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys")
	keys := must(NewKeys(path, true, zerolog.Nop()))
	t.Cleanup(keys.Close)
	return keys, path
}

func TestAKeyLogAsPeopleSaveIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	var many strings.Builder
	for n := 5; n < 2000; n++ {
		many.WriteString(line(n))
	}
	writeFile(t, path, 0, "\ufeff"+strings.ReplaceAll(line(0), "\n", "\r\n")+"# a comment\n\n"+strings.ToUpper(line(1))+strings.ToLower(line(2))+
		"RSA 00 00\n"+strings.Repeat("x", 200_000)+"\n"+many.String()+"  "+strings.ReplaceAll(line(3), " ", "\t")+strings.TrimSpace(line(4)))
	keys := must(NewKeys(path, false, zerolog.Nop()))
	for n := range 2000 {
		if got := keys.get(idOf(n), masterLen); got == nil || got[masterLen-1] != byte(n) {
			t.Errorf("secret %d is %x", n, got)
		}
	}
}

func TestAWrongKeyLogIsNamedWithoutItsContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys")
	var log bytes.Buffer
	if _, err := NewKeys(path, false, zerolog.New(&log)); !errors.Is(err, os.ErrNotExist) {
		t.Error(err)
	}
	writeFile(t, path, 0, "CLIENT_RANDOM CANARY CANARY\n")
	if _, err := NewKeys(path, false, zerolog.New(&log)); err != nil || !strings.Contains(log.String(), "has no keys") || strings.Contains(log.String(), "CANARY") {
		t.Error(err, &log)
	}
}

func TestFollowingAKeyLog(t *testing.T) {
	keys, path := follow(t)
	now := time.Now()
	expect := func(when string, n int, want bool) {
		t.Helper()
		now = now.Add(time.Second)
		if got := keys.find(idOf(n), masterLen, now) != nil; got != want {
			t.Errorf("%s: found secret %d: %v", when, n, got)
		}
	}
	expect("missing", 1, false)
	writeFile(t, path, 0, line(1)+line(2)[:143])
	expect("created", 1, true)
	expect("half written", 2, false)
	writeFile(t, path, os.O_APPEND, line(2)[143:])
	expect("completed", 2, true)
	writeFile(t, path, os.O_TRUNC, line(3)+line(4)+line(5))
	expect("truncated and longer", 3, true)
	writeFile(t, path, os.O_APPEND, line(6))
	if err := os.Rename(path, path+".1"); err != nil {
		t.Skip("this system cannot rename an open file")
	}
	writeFile(t, path, 0, line(7))
	expect("rotated", 7, true)
	expect("written before the rotation", 6, true)
}

func TestOnlyTheNewestSecretsAreKept(t *testing.T) {
	keys := keysOf(nil)
	for n := range 2*generation + 1 {
		keys.put(idOf(n), make([]byte, masterLen))
	}
	if keys.get(idOf(generation-1), masterLen) != nil || keys.get(idOf(generation), masterLen) == nil {
		t.Errorf("%d and %d secrets", len(keys.older), len(keys.newer))
	}
}

func TestRecordsWaitForTheirKey(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		p := newPeers(t, version)
		writes, _ := p.talk(t, reply())
		packets := packetsOf(writes)
		end := packets[len(packets)-1].Time

		keys, path := follow(t)
		tap := newTap(keys).feed(packets)
		tap.Idle(end.Add(time.Second))
		writeFile(t, path, 0, p.keyLog.String())
		if tap.Idle(end.Add(2 * time.Second)); tap.closed != 1 {
			t.Error("not read and closed once the key was written")
		}
		tap.expectRead(t, 1)

		keys, _ = follow(t)
		tap = newTap(keys).feed(packets)
		if tap.Idle(end.Add(keyWait + time.Second)); tap.closed != 1 {
			t.Error("still waiting")
		}
		tap.expectFault(t, "mcp.example", noKey)
	}
}
