package outputs

import (
	"cmp"
	"fmt"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/sinks"
	"mcptap/sinks/file"
	"mcptap/sinks/spool"
)

const (
	// A reason's first loss is reported with the next batch, and its later ones summed over lossEvery.
	lossEvery = time.Minute

	deadLetterBytes, deadLetterFiles = 16 << 20, 3
)

type lossKind struct {
	reason   string
	findings bool
}

// losses sums discards until they are reported. Delivery's lock guards the maps.
type losses struct {
	totals     map[string]uint64
	unreported map[lossKind]spool.Loss
	reportedAt map[lossKind]time.Time
	sampler    zerolog.Sampler
}

func newLosses() losses {
	return losses{map[string]uint64{}, map[lossKind]spool.Loss{}, map[lossKind]time.Time{}, &zerolog.BurstSampler{Burst: 10, Period: time.Minute}}
}

func (l *losses) log(to zerolog.Logger) *zerolog.Event {
	sampled := to.Sample(l.sampler)
	return sampled.Error()
}

func (d *Delivery) lost(loss spool.Loss) { d.update(func() { d.count(loss) }) }

// count is called with the lock held.
func (d *Delivery) count(loss spool.Loss) {
	kind := lossKind{loss.Reason, loss.Findings}
	d.losses.totals[loss.Reason] += uint64(max(loss.Count, 1))
	earlier, due := d.losses.unreported[kind]
	loss.Count += earlier.Count
	d.losses.unreported[kind] = loss
	if !due {
		time.AfterFunc(max(linger, lossEvery-time.Since(d.losses.reportedAt[kind])), func() {
			d.update(func() {
				if !d.closing {
					d.report(kind)
				}
			})
		})
	}
}

func (d *Delivery) reportLosses() {
	for kind := range d.losses.unreported {
		d.report(kind)
	}
}

// report makes a loss event, for which there is always room.
func (d *Delivery) report(kind lossKind) {
	loss := d.losses.unreported[kind]
	delete(d.losses.unreported, kind)
	d.losses.reportedAt[kind] = time.Now()
	e := emitter.Event{
		Type: emitter.Loss, Timestamp: time.Now(), Sensor: d.opts.Sensor, Instance: d.opts.Instance,
		Reason: loss.Reason, Count: loss.Count, Route: "coverage", Message: "Events were lost",
	}
	if loss.Findings {
		e.Route, e.Message = "page", "Findings were lost"
	}
	e.Message += ": " + loss.Detail
	e.ID = uuid.NewSHA1(uuid.NameSpaceOID, e.AppendFlat(nil)).String()
	d.losses.log(d.opts.Log).Str("reason", loss.Reason).Int("events", loss.Count).Msg(e.Message)
	d.keep(&e, spool.Page)
}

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
