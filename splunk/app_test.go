package splunk

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestPackageHoldsTheFilesAndIsReproducible(t *testing.T) {
	s := newSite(t)
	var first, second bytes.Buffer
	s.check(errors.Join(Package(&first), Package(&second)))
	s.equal(first.Bytes(), second.Bytes())

	unzipped, err := gzip.NewReader(&first)
	s.check(err)
	got, archive := map[string][]byte{}, tar.NewReader(unzipped)
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		s.check(err)
		if header.Typeflag == tar.TypeReg {
			got[strings.TrimPrefix(header.Name, "mcptap/")], err = io.ReadAll(archive)
			s.check(err)
		}
	}
	want, err := Files()
	s.check(err)
	s.equal(want, got)
	for _, view := range regexp.MustCompile(`name="(mcptap_\w+)"`).FindAllSubmatch(want["default/data/ui/nav/default.xml"], -1) {
		if got["default/data/ui/views/"+string(view[1])+".xml"] == nil {
			t.Errorf("the navigation names %s, which is no view", view[1])
		}
	}
}

func TestNoSearchReplacesACollectionOrCutsASortShort(t *testing.T) {
	s := newSite(t)
	risky := regexp.MustCompile(`\| *(outputlookup|sort) +(\S+ \S+)`)
	for _, file := range []string{"macros", "savedsearches"} {
		for name, stanza := range s.Conf(file) {
			for _, use := range risky.FindAllStringSubmatch(stanza["definition"]+stanza["search"], -1) {
				if use[2] != "append=true key_field=_key" && !strings.HasPrefix(use[2], "0 ") {
					t.Errorf("%s has %s", name, use[0])
				}
			}
		}
	}
}

func TestTheManualsSearchesParse(t *testing.T) {
	s := newSite(t)
	for _, page := range []string{"splunk.md", "runbooks.md"} {
		text, err := os.ReadFile("../docs/" + page)
		s.check(err)
		blocks := regexp.MustCompile("(?s)```spl\n(.*?)```").FindAllStringSubmatch(string(text), -1)
		if blocks == nil {
			t.Errorf("%s has no searches", page)
		}
		for _, block := range blocks {
			for spl := range strings.SplitSeq(block[1], "\n\n") {
				s.check(s.Parse(strings.ReplaceAll(spl, "(ID)", "("+digest("")+")")))
			}
		}
	}
}

func TestEveryAlertHasARunbook(t *testing.T) {
	s := newSite(t)
	runbooks, err := os.ReadFile("../docs/runbooks.md")
	s.check(err)
	for name, saved := range s.Conf("savedsearches") {
		if saved["alert.track"] == "1" && !bytes.Contains(runbooks, []byte("\n## "+name+"\n")) {
			t.Errorf("%s has no runbook", name)
		}
	}
}
