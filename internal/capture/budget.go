package capture

// Budget bounds the bytes that all decoding stages hold together, and belongs to the decoding goroutine.
type Budget struct {
	limit, used int
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: limit} }

// Take reserves n bytes, and reports false when they do not fit.
func (b *Budget) Take(n int) bool {
	if b.used+n > b.limit {
		return false
	}
	b.used += n
	return true
}

// Give returns n reserved bytes.
func (b *Budget) Give(n int) { b.used -= n }

// Limit returns the bytes that can be reserved in all.
func (b *Budget) Limit() int { return b.limit }

// Used returns the bytes that are reserved.
func (b *Budget) Used() int { return b.used }
