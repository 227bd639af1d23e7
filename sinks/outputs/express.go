package outputs

import "mcptap/sinks/spool"

const (
	// overtakes is how many of one server's pages may wait in an express queue. Its later ones keep their place in the backlog.
	overtakes = 20
	// maxOvertakers bounds the servers that are counted.
	maxOvertakers = 100_000
	// localBacklog is the number of events that a local sink must be behind for a page to overtake them.
	localBacklog = 1000
)

// carrierOf returns the courier for an event that this ordinary one carries. It needs Delivery's lock.
func (c *courier) carrierOf(server string, rank spool.Rank) *courier {
	if rank != spool.Page || !c.mayBeOvertaken() {
		return c
	}
	express := c.express
	if express.overtaken == nil || express.pending() == 0 {
		express.overtaken = map[string]int{}
	}
	if express.overtaken[server] >= overtakes || len(express.overtaken) >= maxOvertakers {
		return c
	}
	express.overtaken[server]++
	return express
}

func (c *courier) mayBeOvertaken() bool {
	if !c.local {
		// A single request may take minutes, as with indexer acknowledgement.
		return true
	}
	return !c.d.opts.Policy.KeepOrder && c.d.spool != nil && (c.lastError != nil || c.pending() > localBacklog)
}

// pending counts the events that wait for a courier. It needs Delivery's lock.
func (c *courier) pending() uint64 {
	pending := c.d.owed(c.bit)
	if c.d.spool != nil {
		pending += c.d.spool.Status().Queues[c.queue].Pending
	}
	return pending
}
