package outputs

import (
	"maps"
	"time"

	"github.com/google/uuid"
	"github.com/rs/zerolog"

	"mcptap/emitter"
	"mcptap/sinks/spool"
)

// A reason's first loss is reported with the next batch, and its later ones summed over lossEvery.
const lossEvery = time.Minute

// maxNamedLosses bounds the servers whose lost pages are summed apart.
const maxNamedLosses = 10_000

type lossKind struct {
	reason, server string
	findings       bool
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
	d.losses.totals[loss.Reason] += uint64(max(loss.Count, 1))
	if loss.Foreign {
		return
	}
	if len(d.losses.reportedAt)+len(d.losses.unreported) >= maxNamedLosses {
		loss.Server = ""
	}
	kind := lossKind{loss.Reason, loss.Server, loss.Findings}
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
	loss, due := d.losses.unreported[kind]
	if !due {
		return
	}
	delete(d.losses.unreported, kind)
	maps.DeleteFunc(d.losses.reportedAt, func(_ lossKind, at time.Time) bool { return time.Since(at) > lossEvery })
	d.losses.reportedAt[kind] = time.Now()
	e := d.opts.lossEvent(loss)
	d.losses.log(d.opts.Log).Str("reason", loss.Reason).Int("events", loss.Count).Msg(e.Message)
	d.keep(e, spool.RankOf(e))
}

func (opts *Options) lossEvent(loss spool.Loss) *emitter.Event {
	e := &emitter.Event{
		Type: emitter.Loss, Timestamp: time.Now(), Sensor: opts.Sensor, Instance: opts.Instance, Server: loss.Server,
		Reason: loss.Reason, Count: loss.Count, Route: "coverage", Message: "Events were lost",
	}
	if loss.Findings {
		e.Route = "page"
		e.Message = "Findings were lost"
	}
	if loss.Server != "" {
		e.Message = "A page for this server was lost"
	}
	e.Message += ": " + loss.Detail
	e.ID = uuid.NewSHA1(uuid.NameSpaceOID, e.AppendFlat(nil)).String()
	return e
}
