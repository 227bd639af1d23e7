package judge

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// counters are the judge's own metrics, beside its engine's.
type counters struct {
	records    prometheus.Counter
	partitions prometheus.Gauge
	lag        *prometheus.GaugeVec
	discards   *prometheus.CounterVec
	// logged holds when each reason for a refusal was last explained.
	logged map[string]time.Time
}

func newCounters() *counters {
	return &counters{
		records: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "mcptap_judge_records_total", Help: "Records read from the taps' topic.",
		}),
		partitions: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "mcptap_judge_partitions", Help: "Partitions that this judge has been given.",
		}),
		lag: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mcptap_judge_lag_records", Help: "Records that wait to be judged, by partition.",
		}, []string{"partition"}),
		discards: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcptap_judge_discards_total", Help: "Records that were passed over, by reason.",
		}, []string{"reason"}),
		logged: map[string]time.Time{},
	}
}

// Metrics returns the collectors to register.
func (j *Judge) Metrics() []prometheus.Collector {
	c := j.counters
	return []prometheus.Collector{c.records, c.partitions, c.lag, c.discards}
}

func (c *counters) assign(partitions []int) {
	c.partitions.Set(float64(len(partitions)))
	c.lag.Reset()
}

func (c *counters) behind(partition int, records int64) {
	c.lag.WithLabelValues(strconv.Itoa(partition)).Set(float64(max(records, 0)))
}

func (c *counters) read(f *fetched) {
	c.records.Add(float64(len(f.Messages)))
	c.behind(f.partition, f.End-f.Next)
}

// refuse counts a record, and reports whether its reason is due to be explained.
func (c *counters) refuse(reason string, now time.Time) bool {
	c.discards.WithLabelValues(reason).Inc()
	if now.Sub(c.logged[reason]) < remindEvery {
		return false
	}
	c.logged[reason] = now
	return true
}

func (c *counters) badRecord() { c.discards.WithLabelValues("bad_baseline_record").Inc() }
