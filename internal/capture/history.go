package capture

import "bytes"

const (
	historyBytes = 2 << 20
	historyRuns  = 1 << 13
	// historyDepth bounds the work that one repeated segment can cause.
	historyDepth = 256
)

// history remembers the last bytes delivered by all connections together, to check repeats against them.
type history struct {
	data    [historyBytes]byte
	runs    [historyRuns]run
	written int64
	// count is the number of the newest run. Numbers start at one, so that zero can mean none.
	count int64
}

// run is a stretch of one half's bytes.
type run struct {
	pos, size int64
	// offset is the value of history.written when the run began.
	offset int64
	// previous is the number of the same half's run before this one.
	previous int64
}

// add records data at pos for the half whose newest run is last, and returns its newest run now.
func (h *history) add(last, pos int64, data []byte) int64 {
	data = data[:min(len(data), historyBytes)]
	r := &h.runs[h.count%historyRuns]
	if last == 0 || last != h.count || r.pos+r.size != pos {
		h.count++
		r = &h.runs[h.count%historyRuns]
		*r = run{pos: pos, offset: h.written, previous: last}
	}
	to := h.data[h.written%historyBytes:]
	h.written += int64(len(data))
	r.size += int64(len(data))
	if n := copy(to, data); n < len(data) {
		copy(h.data[:], data[n:])
	}
	return h.count
}

// contradicts reports whether data at pos differs from what is remembered of the half whose newest run is last.
func (h *history) contradicts(last, pos int64, data []byte) bool {
	for range historyDepth {
		if last == 0 || last <= h.count-historyRuns {
			break
		}
		r := &h.runs[last%historyRuns]
		overwritten := max(h.written-historyBytes-r.offset, 0)
		if from, to := max(pos, r.pos+overwritten), min(pos+int64(len(data)), r.pos+r.size); from < to {
			repeat, kept := data[from-pos:to-pos], h.data[(r.offset+from-r.pos)%historyBytes:]
			n := min(len(repeat), len(kept))
			if !bytes.HasPrefix(kept, repeat[:n]) || !bytes.HasPrefix(h.data[:], repeat[n:]) {
				return true
			}
		}
		if r.pos <= pos {
			break
		}
		last = r.previous
	}
	return false
}
