package outputs

// sinkSet has a bit for each courier.
type sinkSet [2]uint64

// elsewhere is the bit for the sinks of other processes, whose events can only be stored.
const elsewhere = 127

func only(bit int) (s sinkSet) {
	s[bit/64] = 1 << (bit % 64)
	return s
}

func (s sinkSet) plus(other sinkSet) sinkSet  { return sinkSet{s[0] | other[0], s[1] | other[1]} }
func (s sinkSet) minus(other sinkSet) sinkSet { return sinkSet{s[0] &^ other[0], s[1] &^ other[1]} }
func (s sinkSet) has(other sinkSet) bool      { return s.minus(other) != s }
func (s sinkSet) empty() bool                 { return s == sinkSet{} }
