package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"mcptap/baseline"
	"mcptap/baseline/file"
)

// fileSource reads a baseline file again whenever it changes.
type fileSource struct {
	path string
	// read is how the file stood when it was last read, and err what came of that.
	read fs.FileInfo
	err  error
}

func (s *fileSource) Identity() string {
	// If the directory is unknown, the path as given must do.
	absolute, _ := filepath.Abs(s.path)
	return "file " + absolute
}

func (s *fileSource) Read(context.Context) (*baseline.Records, error) {
	if s.read != nil && !s.read.Mode().IsRegular() && !s.read.IsDir() {
		// A pipe can be read only once.
		return nil, s.err
	}
	info, err := os.Stat(s.path)
	if err != nil {
		return nil, fmt.Errorf("read the baseline: %w", err)
	}
	unchanged := s.read != nil && os.SameFile(info, s.read) && info.ModTime().Equal(s.read.ModTime()) && info.Size() == s.read.Size()
	// A file that could not be opened may have been given other permissions since.
	if _, unopened := errors.AsType[*fs.PathError](s.err); unchanged && !unopened {
		return nil, s.err
	}
	var records baseline.Records
	s.read = info
	records, s.err = file.Load(s.path)
	if s.err != nil {
		return nil, s.err
	}
	return &records, nil
}
