package wrap

import (
	"os"
	"path/filepath"
)

const maxLog = 1 << 20

// Log is the path of a file that many wrappers append to, kept with one earlier generation.
type Log string

// Write never fails, since zerolog would say so on the server's standard error.
func (l Log) Write(line []byte) (int, error) {
	path := string(l)
	if info, err := os.Stat(path); err != nil {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
	} else if info.Size() > maxLog {
		_ = os.Rename(path, path+".1")
	}
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(line)
		_ = file.Close()
	}
	return len(line), nil
}
