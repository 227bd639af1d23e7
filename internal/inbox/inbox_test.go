package inbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"mcptap/internal/must"
)

func TestOneProcessAtATimeClaimsAnOwnerThatHasEnded(t *testing.T) {
	dir := t.TempDir()
	writer := New(dir)
	var letters []string
	for i := range 12 {
		letters = append(letters, must.Get(writer.Put([]byte(strconv.Itoa(i)))))
	}
	first := New(dir)
	second := New(dir)
	if first.Claim(writer.Owner()) != nil {
		t.Fatal("a living owner was claimed")
	}
	writer.Close()
	claim := first.Claim(writer.Owner())
	if claim == nil || !slices.Equal(claim.Letters, letters) {
		t.Fatalf("the claim is %+v, and the letters are %v", claim, letters)
	}
	if second.Claim(writer.Owner()) != nil {
		t.Fatal("an owner was claimed twice")
	}

	first.Remove(letters[0])
	claim.Release()
	claim = second.Claim(writer.Owner())
	if claim == nil || !slices.Equal(claim.Letters, letters[1:]) {
		t.Fatalf("after a release the claim is %+v", claim)
	}
	for i, name := range claim.Letters {
		if text := string(must.Get(second.Read(name))); text != strconv.Itoa(i+1) {
			t.Errorf("%s holds %q", name, text)
		}
		second.Remove(name)
	}
	claim.Release()
	if left := second.entries(); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestOthersHaveALetterOrAnOldLock(t *testing.T) {
	dir := t.TempDir()
	own := New(dir)
	writer := New(dir)
	idle := New(dir)
	for _, in := range []*Inbox{own, writer, writer} {
		must.Get(in.Put(nil))
		defer in.Close()
	}
	must.Succeed(t, idle.Enter())
	defer idle.Close()
	must.Succeed(t, os.WriteFile(filepath.Join(own.dir, ".DS_Store"), nil, 0o600))

	if got := own.Others(time.Now()); !slices.Equal(got, []string{writer.Owner()}) {
		t.Errorf("the others are %q", got)
	}
	both := slices.Sorted(slices.Values([]string{writer.Owner(), idle.Owner()}))
	for _, clockStep := range []time.Duration{time.Hour, -time.Hour} {
		if got := own.Others(time.Now().Add(clockStep)); !slices.Equal(got, both) {
			t.Errorf("after %s the others are %q", clockStep, got)
		}
	}
}

func TestTheBoundCountsEveryOwnersLetters(t *testing.T) {
	dir := t.TempDir()
	earlier := New(dir)
	large := must.Get(earlier.Put(nil))
	earlier.Close()
	// Its own block and a lock's leave room for one empty letter.
	must.Succeed(t, os.Truncate(filepath.Join(earlier.dir, large), maxBytes-3*blockBytes))

	in := New(dir)
	defer in.Close()
	must.Get(in.Put(nil))
	_, err := in.Put(nil)
	if !errors.Is(err, errFull) {
		t.Fatalf("past the bound: %v", err)
	}
	earlier.Remove(large)
	_, err = in.Put(nil)
	must.Succeed(t, err)
}
