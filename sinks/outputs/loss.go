package outputs

import (
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/sinks/spool"
)

// A reason's first loss is reported with the next batch, and its later ones summed over lossEvery.
const lossEvery = time.Minute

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
