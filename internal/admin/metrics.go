package admin

import (
	"github.com/prometheus/client_golang/prometheus"

	"mcptap/baseline"
)

// collector turns one snapshot into metrics. Every label value is a word of our own, never a name from the wire.
type collector struct {
	server  *Server
	version string
}

// Describe sends nothing, because the sensor's metrics exist only while it runs.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	m, now := metrics(out), c.server.status()
	m.gauge("build_info", "Always 1, with the version as a label.", 1, "version", c.version)
	m.gauge("ready", "Whether traffic is being judged, as /readyz says.", truth(now.unready() == ""))
	m.gauge("config_last_reload_successful", "Whether the latest SIGHUP found a good configuration.", truth(!now.reloadFailed))
	if now.running {
		m.traffic(now)
		m.verdicts(now)
		m.delivery(now)
		m.discards(now)
	}
}

type metrics chan<- prometheus.Metric

func (m metrics) traffic(s status) {
	m.counter("packets_total", "Packets read.", s.Capture.Packets)
	m.counter("packet_bytes_total", "Bytes in those packets.", s.Capture.Bytes)
	m.counter("packets_dropped_total", "Packets lost because the capture buffer was full.", s.Source.Drops)
	m.counter("connections_total", "TCP connections tracked.", s.Capture.Connections)
	m.gauge("connections_open", "TCP connections being tracked.", s.Capture.Open)
	m.counter("connections_encrypted_total", "TLS connections that could not be decrypted.", s.Decode.Encrypted)
	m.counter("stream_gaps_total", "Stretches of TCP streams that were lost.", s.Capture.Gaps)
	m.counter("stream_panics_total", "Connections abandoned because decoding them panicked.", s.Capture.Panics)
	m.gauge("buffered_bytes", "The part of max-buffered that is in use.", uint64(s.Buffered))
	m.counter("http_exchanges_total", "HTTP exchanges, MCP or not.", s.Decode.Exchanges)
	m.counter("mcp_messages_total", "JSON-RPC messages of MCP.", s.Decode.Messages)
	m.gauge("sessions", "Sessions remembered.", uint64(s.Decode.Sessions))
}

func (m metrics) verdicts(s status) {
	m.counter("listings_total", "Listings judged.", s.Verdicts.Listings)
	m.gauge("baseline_sightings", "Sightings in the baseline.", uint64(s.Verdicts.Sightings))
	// These start at zero, since increase() would miss the first page of a series that began at one.
	for _, route := range []baseline.Route{baseline.None, baseline.Review, baseline.Page} {
		m.counter("changes_total", "Drift events, by route.", s.Verdicts.Changes[route], "route", string(route))
	}
	for kind, n := range s.Verdicts.Events {
		m.counter("events_total", "Events emitted, by type.", n, "type", string(kind))
	}
	for reason, n := range s.Verdicts.BlindSpots {
		m.counter("blind_spots_total", "MCP traffic that could not be read, by reason.", n, "reason", reason)
	}
}

func (m metrics) delivery(s status) {
	m.gauge("spool_bytes", "Size of the events in the spool.", s.Delivery.SpoolBytes)
	m.gauge("spool_stranded_events", "Events in the spool for a sink that no running process has.", s.Delivery.Stranded)
	m.gauge("spool_up", "Whether the spool can be written.", truth(s.Delivery.SpoolError == ""))
	var lost uint64
	for _, n := range s.Delivery.Discards {
		lost += n
	}
	m.counter("events_lost_total", "Events that will never reach a sink.", lost)
	for _, sink := range s.Delivery.Sinks {
		m.gauge("sink_up", "Whether the latest attempt to deliver succeeded.", truth(sink.LastError == ""), "sink", sink.Name)
		m.gauge("sink_pending_events", "Events that wait for the sink.", sink.Pending, "sink", sink.Name)
		m.counter("sink_delivered_total", "Events that the sink acknowledged.", sink.Delivered, "sink", sink.Name)
		m.counter("sink_dead_lettered_total", "Events that the sink refused for good.", sink.DeadLettered, "sink", sink.Name)
	}
}

func (m metrics) discards(s status) {
	for stage, reasons := range map[string]map[string]uint64{
		"capture": s.Capture.Discards, "decode": s.Decode.Discards, "pipeline": s.Verdicts.Discards, "delivery": s.Delivery.Discards,
		"store": s.StoreDiscards,
	} {
		for reason, n := range reasons {
			m.counter("discards_total", "What was passed over, by stage and reason.", n, "stage", stage, "reason", reason)
		}
	}
}

func (m metrics) counter(name, help string, value uint64, labels ...string) {
	m.send(prometheus.CounterValue, name, help, value, labels)
}

func (m metrics) gauge(name, help string, value uint64, labels ...string) {
	m.send(prometheus.GaugeValue, name, help, value, labels)
}

// send takes labels as names and values in turn.
func (m metrics) send(kind prometheus.ValueType, name, help string, value uint64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("mcptap_"+name, help, nil, labels), kind, float64(value))
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
