package wrap

import (
	"bytes"
	"os"
	"path/filepath"

	"mcptap/sinks/file"
)

const maxLog = 1 << 20

// Log is the path of a file that many wrappers append to, kept with one earlier generation.
type Log string

// Write never fails, since zerolog would say so on the server's standard error.
func (l Log) Write(line []byte) (int, error) {
	_ = os.MkdirAll(filepath.Dir(string(l)), 0o700)
	_ = file.AppendLine(file.Config{Path: string(l), MaxSize: maxLog, Keep: 1}, bytes.TrimSpace(line), false)
	return len(line), nil
}
