package sinks

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"testing"
)

func TestFingerprintsReadAsTheyArePasted(t *testing.T) {
	pinned := fingerprint(sha256.Sum256(nil))
	colons := pinned.String()
	digits := hex.EncodeToString(pinned[:])
	for pasted, count := range map[string]int{
		colons:                               1,
		digits:                               1,
		"SHA256 Fingerprint=" + colons:       1,
		"sha256 Fingerprint=" + colons:       1,
		"SHA-256: " + colons + "\r\n":        1,
		"sha256:" + digits:                   1,
		"\u200e" + digits:                    1,
		strings.ReplaceAll(colons, ":", " "): 1,
		colons + " " + digits:                2,
		"SHA256 Fingerprint=":                0,
		"SHA1 Fingerprint=" + colons[:59]:    0,
		digits[:40]:                          0,
		digits[1:]:                           0,
		digits + "00":                        0,
		digits + " 00":                       0,
	} {
		got, err := parseFingerprints(strings.Split(pasted, " "))
		if (err != nil) != (count == 0) || !slices.Equal(got, slices.Repeat([]fingerprint{pinned}, count)) {
			t.Errorf("%q: got %v, %v", pasted, got, err)
		}
	}
}

func FuzzFingerprints(f *testing.F) {
	f.Add("SHA256 Fingerprint=" + fingerprint{1}.String())
	f.Fuzz(func(t *testing.T, pasted string) {
		all, err := parseFingerprints([]string{pasted})
		if (err == nil) == (len(all) == 0) {
			t.Fatalf("got %v, %v", all, err)
		}
		for _, pinned := range all {
			again, err := parseFingerprints([]string{pinned.String()})
			if err != nil || again[0] != pinned {
				t.Errorf("%s reads back as %v, %v", pinned, again, err)
			}
		}
	})
}
