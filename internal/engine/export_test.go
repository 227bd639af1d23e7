package engine

// EvictAll drops from memory every server that may be dropped.
func (e *Engine) EvictAll() {
	e.locked(func(s *shard) { s.evict(0) })
}

// Kill releases what the kernel would on kill -9, and finishes nothing.
func (e *Engine) Kill() {
	e.adopter.release()
	_ = e.parts.Journal.Close()
}
