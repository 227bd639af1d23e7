package file

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
)

// rotate makes FILE into FILE.1, FILE.1 into FILE.2, and so on.
//
// FILE moves first, to FILE.0, so that a file that cannot be renamed costs none of the older ones.
func (s *Sink) rotate() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	// This finishes a rotation that was broken off.
	if err := errors.Join(s.Close(), s.shift()); err != nil {
		return err
	}
	if now, _ := os.Stat(s.cfg.Path); !os.SameFile(now, info) {
		// Another writer has rotated it meanwhile.
		return nil
	}
	if err := os.Rename(s.cfg.Path, s.numbered(0)); err != nil {
		return err
	}
	if _, err := s.follow(); err != nil {
		return err
	}
	// Whoever could read the last file, such as a log shipper, can read this one, whatever the umask. Not every file system has modes.
	_ = s.file.Chmod(info.Mode().Perm())
	return s.shift()
}

// shift moves FILE.0 and the files after it up by one. It stops at the first gap, so that a retry deletes nothing more.
func (s *Sink) shift() error {
	gap := 0
	for gap < s.cfg.Keep && exists(s.numbered(gap)) {
		gap++
	}
	for n := gap; n > 0; n-- {
		if err := os.Rename(s.numbered(n-1), s.numbered(n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *Sink) numbered(n int) string { return s.cfg.Path + "." + strconv.Itoa(n) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
