package outputs

import (
	"cmp"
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

func (c *courier) deadLetterPath() string {
	if c.d.opts.StateDir == "" {
		return ""
	}
	return filepath.Join(c.d.opts.StateDir, "dead-letter-"+c.name+".jsonl")
}

// deadLetter sets aside an event that the sink refused for itself: in a file, or without a state directory in the log.
func (c *courier) deadLetter(e sinks.Event, refusal error) error {
	path := c.deadLetterPath()
	log := c.d.losses.log(c.d.opts.Log).Str("sink", c.name).Bytes("event_id", e.ID()).Err(refusal)
	if path == "" {
		const logged = 4 << 10
		log.Bytes("event", e[:min(len(e), logged)]).Msg("an event was refused")
	} else {
		if err := writeDeadLetter(path, e, refusal); err != nil {
			log.Discard()
			return err
		}
		log.Str("kept_in", path).Msg("an event was refused")
	}
	c.d.update(func() {
		c.refused, c.lastRefusal = c.refused+1, refusal
		// A sink that refuses the report as well must not be sent reports of that for ever.
		if e.Type() != emitter.Loss {
			c.d.count(spool.Loss{Reason: "refused", Count: 1, Findings: e.Pages(),
				Detail: fmt.Sprintf("the %s sink refused them; see %s", c.name, cmp.Or(path, "the sensor's log"))})
		}
	})
	return nil
}

func writeDeadLetter(path string, e sinks.Event, refusal error) error {
	line, err := json.Marshal(struct {
		RefusedAt time.Time      `json:"refused_at"`
		Error     string         `json:"error"`
		Event     jsontext.Value `json:"event"`
	}{time.Now().UTC(), refusal.Error(), jsontext.Value(e)}, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	return file.AppendLine(file.Config{Path: path, MaxSize: deadLetterBytes, Keep: deadLetterFiles}, line, true)
}
