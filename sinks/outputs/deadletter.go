package outputs

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/emitter"
	"mcptap/sinks"
	"mcptap/sinks/file"
	"mcptap/sinks/spool"
)

const deadLetterBytes, deadLetterFiles = 16 << 20, 3

// deadLetter is one line of a sink's file.
type deadLetter struct {
	RefusedAt time.Time `json:"refused_at"`
	Error     string    `json:"error"`
	// Queue says which sink of its kind the event was for. Format 1 lacks it.
	Queue string         `json:"queue,omitzero"`
	Event jsontext.Value `json:"event"`
}

const deadLetterPrefix = "dead-letter-"

func (c *courier) deadLetterPath() string {
	if c.d.opts.StateDir == "" {
		return ""
	}
	return filepath.Join(c.d.opts.StateDir, deadLetterPrefix+c.name+".jsonl")
}

// deadLetter sets aside an event that the sink refused for itself: in a file, or without a state directory in the log.
// For a page it returns the loss event to send in its place.
func (c *courier) deadLetter(e sinks.Event, refusal error) (report sinks.Event, err error) {
	if err := c.setAside(e, refusal); err != nil {
		return nil, err
	}
	loss := spool.Loss{
		Reason: "refused", Count: 1, Findings: e.Route() == "page",
		Detail: fmt.Sprintf("the %s sink refused them, and takes other events; see mcptap spool list, or the sensor's log", c.name),
	}
	isLoss := e.Type() == emitter.Loss
	c.d.update(func() {
		c.refused++
		c.lastRefusal = refusal
		if e.IsPage() || isLoss {
			c.d.losses.totals[loss.Reason]++
		} else {
			c.d.count(loss)
		}
	})
	// A server's name may be what the sink objects to. One that refuses a report with no name must not be sent those for ever.
	if !e.IsPage() || isLoss && len(e.Server()) == 0 {
		return nil, nil
	}
	if !isLoss {
		loss.Server = string(e.Server())
	}
	return c.d.opts.lossEvent(loss).AppendFlat(nil), nil
}

func (c *courier) setAside(e sinks.Event, refusal error) error {
	path := c.deadLetterPath()
	log := c.d.losses.log(c.d.opts.Log).Str("sink", c.name).Bytes("event_id", e.ID()).Err(refusal)
	if path == "" {
		const logged = 4 << 10
		log.Bytes("event", e[:min(len(e), logged)]).Msg("an event was refused")
		return nil
	}
	line, err := json.Marshal(deadLetter{time.Now().UTC(), refusal.Error(), c.queue, jsontext.Value(e)}, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = file.AppendLine(file.Config{Path: path, MaxSize: deadLetterBytes, Keep: deadLetterFiles}, line, true)
	}
	if err != nil {
		log.Discard()
		return err
	}
	log.Str("kept_in", path).Msg("an event was refused")
	return nil
}
