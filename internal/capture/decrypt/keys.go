package decrypt

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
)

// label says what a secret is for.
type label uint8

const (
	labelNone label = iota
	labelMaster
	labelClientEarly
	labelClientHandshake
	labelServerHandshake
	labelClientTraffic
	labelServerTraffic
	// labelResumed is no key log's: it keeps a TLS 1.2 master secret under the digest of its session's id or ticket.
	labelResumed
)

func parseLabel(name []byte) label {
	switch strings.ToUpper(string(name)) {
	case "CLIENT_RANDOM":
		return labelMaster
	case "CLIENT_EARLY_TRAFFIC_SECRET":
		return labelClientEarly
	case "CLIENT_HANDSHAKE_TRAFFIC_SECRET":
		return labelClientHandshake
	case "SERVER_HANDSHAKE_TRAFFIC_SECRET":
		return labelServerHandshake
	case "CLIENT_TRAFFIC_SECRET_0":
		return labelClientTraffic
	case "SERVER_TRAFFIC_SECRET_0":
		return labelServerTraffic
	}
	return labelNone
}

const (
	// generation is how many secrets are kept for certain, at four to a TLS 1.3 connection. Twice as many may be.
	generation = 200_000
	// pollEvery spares the file system when many connections lack their keys.
	pollEvery = time.Millisecond
	// markLen is how much of what was read is compared to tell whether the file was rewritten.
	markLen = 128
)

type secretID struct {
	random [32]byte
	label  label
}

type secret struct {
	data [48]byte
	size uint8
}

// Keys holds the secrets of NSS key logs. It belongs to the decoding goroutine, and never logs what it reads.
type Keys struct {
	newer, older map[secretID]secret
	log          zerolog.Logger
	// path is set while a file is followed.
	path string
	file *os.File
	// offset is the end of the last whole line that was read, and mark the bytes before it.
	offset  int64
	mark    []byte
	buffer  []byte
	polled  time.Time
	failing bool
}

// NewKeys reads the key log at path, if there is one. To follow it is to read on as it appears, grows and is rotated.
func NewKeys(path string, follow bool, log zerolog.Logger) (*Keys, error) {
	k := &Keys{newer: map[secretID]secret{}, log: log, path: path}
	if path == "" {
		return k, nil
	}
	k.buffer = make([]byte, 64<<10)
	err := k.read()
	if follow && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		k.complain(err)
		return k, nil
	}
	k.Close()
	if err != nil {
		return nil, fmt.Errorf("--keylog: %w", err)
	}
	if len(k.newer) == 0 {
		log.Warn().Str("file", path).Msg("the key log has no keys: expected lines such as CLIENT_TRAFFIC_SECRET_0 <random> <secret>")
	}
	return k, nil
}

// Close stops following the file.
func (k *Keys) Close() {
	if k.file != nil {
		k.file.Close()
	}
	k.path, k.file = "", nil
}

// Add takes lines of a key log, and skips those that hold no secret of use.
func (k *Keys) Add(lines []byte) {
	for line := range bytes.Lines(lines) {
		fields := bytes.Fields(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(fields) != 3 {
			continue
		}
		id := secretID{label: parseLabel(fields[0])}
		random, errRandom := hex.AppendDecode(nil, fields[1])
		value, errValue := hex.AppendDecode(nil, fields[2])
		if id.label != labelNone && errRandom == nil && errValue == nil && len(random) == len(id.random) {
			id.random = [32]byte(random)
			k.put(id, value)
		}
	}
}

func (k *Keys) put(id secretID, value []byte) {
	s := secret{size: uint8(len(value))}
	if copy(s.data[:], value) < len(value) {
		return
	}
	if len(k.newer) >= generation {
		if k.older != nil && k.path == "" {
			k.log.Warn().Int("kept", generation).Msg("too many TLS secrets; connections that need the oldest will be reported as encrypted")
		}
		k.newer, k.older = map[secretID]secret{}, k.newer
	}
	k.newer[id] = s
}

// get returns a secret of the given size, which one from a half-written line does not have.
func (k *Keys) get(id secretID, size int) []byte {
	s, ok := k.newer[id]
	if !ok {
		s = k.older[id]
	}
	if int(s.size) != size {
		return nil
	}
	return s.data[:size]
}

// find is get, with a look at the file if need be.
func (k *Keys) find(id secretID, size int, now time.Time) []byte {
	if k.get(id, size) == nil {
		k.refresh(now)
	}
	return k.get(id, size)
}

func (k *Keys) poll(now time.Time) {
	if now.Sub(k.polled).Abs() >= pollEvery {
		k.refresh(now)
	}
}

func (k *Keys) refresh(now time.Time) {
	if k.following() {
		k.polled = now
		k.complain(k.read())
	}
}

// none reports that there are no secrets, and no file that may bring some.
func (k *Keys) none() bool { return len(k.newer) == 0 && !k.following() }

func (k *Keys) following() bool { return k.path != "" }

// complain logs the first of a run of failures.
func (k *Keys) complain(err error) {
	if err != nil && !k.failing {
		k.log.Warn().Err(err).Msg("cannot read the key log yet; TLS is reported as encrypted until then")
	}
	k.failing = err != nil
}

// read takes what is new in the open file, and then in the file that has replaced it.
func (k *Keys) read() error {
	named, err := os.Stat(k.path)
	if k.file != nil {
		if err := k.readOn(); err != nil {
			return err
		}
		if open, _ := k.file.Stat(); err == nil && os.SameFile(open, named) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	if !named.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", k.path)
	}
	file, err := os.Open(k.path)
	if err != nil {
		return err
	}
	if k.file != nil {
		k.file.Close()
	}
	k.file, k.offset, k.mark = file, 0, nil
	return k.readOn()
}

func (k *Keys) readOn() error {
	for {
		n, err := k.file.ReadAt(k.buffer, k.offset-int64(len(k.mark)))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		fresh, same := bytes.CutPrefix(k.buffer[:n], k.mark)
		if !same {
			k.offset, k.mark = 0, nil
			continue
		}
		k.Add(fresh) // A last line with no end is read now, and again later in case it has grown.
		whole := bytes.LastIndexByte(fresh, '\n') + 1
		if whole == 0 && n == len(k.buffer) {
			whole = len(fresh)
		}
		done := k.buffer[:len(k.mark)+whole]
		k.offset, k.mark = k.offset+int64(whole), append(k.mark[:0], done[max(len(done)-markLen, 0):]...)
		if n < len(k.buffer) {
			return nil
		}
	}
}
