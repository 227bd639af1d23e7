package traffic

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Recut splits each payload at random into pieces of at most size bytes, some of which repeat the bytes before them.
func Recut(rng *rand.Rand, packets []Packet, size int) []Packet {
	var out []Packet
	for _, p := range packets {
		whole := p.Segment()
		if len(whole.Payload) == 0 {
			out = append(out, p)
		}
		for done := 0; done < len(whole.Payload); {
			start := done
			if rng.IntN(4) == 0 {
				start -= rng.IntN(min(done+1, size))
			}
			done = min(done+1+rng.IntN(size-(done-start)), len(whole.Payload))
			piece := whole
			piece.Seq += uint32(start)
			piece.Payload = whole.Payload[start:done]
			out = append(out, piece.Packet())
		}
	}
	return out
}

// Reorder shuffles each run of up to window packets that passed within 10 ms, and leaves the times in order.
func Reorder(rng *rand.Rand, packets []Packet, window int) []Packet {
	const span = 10 * time.Millisecond
	out := slices.Clone(packets)
	for rest := out; len(rest) > 0; {
		n := min(1+rng.IntN(window), len(rest))
		for rest[n-1].Time.Sub(rest[0].Time) > span {
			n--
		}
		rng.Shuffle(n, func(i, j int) { rest[i].Data, rest[j].Data = rest[j].Data, rest[i].Data })
		rest = rest[n:]
	}
	return out
}

// Duplicate repeats each packet with the given probability.
func Duplicate(rng *rand.Rand, packets []Packet, probability float64) []Packet {
	var out []Packet
	for _, p := range packets {
		out = append(out, p)
		if rng.Float64() < probability {
			out = append(out, p)
		}
	}
	return out
}

// Drop loses each packet with the given probability.
func Drop(rng *rand.Rand, packets []Packet, probability float64) []Packet {
	return slices.DeleteFunc(slices.Clone(packets), func(Packet) bool { return rng.Float64() < probability })
}
