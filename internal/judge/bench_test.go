package judge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"mcptap/baseline"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// BenchmarkEvents includes the fetching, and the work of the fake broker in this process.
func BenchmarkEvents(b *testing.B) {
	const servers, tools, rounds = 500, 20, 50
	f := newFleet(b)
	var listed [][]byte
	for server := range servers {
		catalog := make([]string, tools)
		for i := range catalog {
			catalog[i] = fmt.Sprintf("tool_%d=Does task %d of server %d.", i, i, server)
		}
		name := fmt.Sprintf("server-%d.example/mcp", server)
		f.send(f.listing(name, "1.0.0", catalog...)...)
		// A repeat of the first listing would be searched for a look-alike, as no later one is.
		lines := f.listing(name, "1.0.0", catalog...)
		for i := range tools {
			listed = append(listed, lines[2*i+1])
		}
		listed = append(listed, lines[2*tools])
	}
	first := f.start()
	f.settle()
	first.stop()
	events := 0
	for b.Loop() {
		b.StopTimer()
		f.send(slices.Repeat(listed, rounds)...)
		events += len(listed) * rounds
		j := f.start()
		b.StartTimer()
		j.hasRead(int64(len(listed) * rounds))
		b.StopTimer()
		j.stop()
		j.expect()
		b.StartTimer()
	}
	b.ReportMetric(float64(events)/b.Elapsed().Seconds(), "events/s")
}

// BenchmarkRestart runs from an empty disk until an event is judged, with a sighting, a finding and a text for each definition.
func BenchmarkRestart(b *testing.B) {
	const servers, tools = 5000, 20
	f := newFleet(b)
	must.Succeed(b, f.topic.Create(b.Context()))
	for server := range servers {
		name := fmt.Sprintf("server-%d.example/mcp", server)
		batch := baseline.Batch{Server: name}
		for i := range tools {
			description := fmt.Sprintf("Searches the records of server %d by field %d, and returns the matches a page at a time. ", server, i)
			def := baseline.Parse(baseline.Tool, []byte(traffic.Tool(fmt.Sprint("tool_", i), strings.Repeat(description, 8))))
			seen := baseline.Sighting{
				Server: name, Kind: def.Kind, Name: def.Name, ToolKey: baseline.Key(name, def.Kind, def.Name), Pin: def.Pin,
				DescHash: def.DescHash, Schema: def.Schema, Version: "1.0.0", First: f.now, ListingID: baseline.Digest(name)[:32],
			}
			batch.Records = append(batch.Records, &baseline.Text{Pin: def.Pin, Text: def.Text}, &seen, &baseline.Finding{
				Server: name, Kind: seen.Kind, Name: seen.Name, ToolKey: seen.ToolKey, Pin: seen.Pin, Version: seen.Version, At: f.now,
				Judgement: baseline.Judgement{Verdict: baseline.NewServer, Route: baseline.Review, Reference: baseline.FirstSeen}, ChangeID: baseline.Digest(name),
			})
		}
		must.Succeed(b, f.topic.Publish(b.Context(), []baseline.Batch{batch}))
	}
	for b.Loop() {
		f.list(files, "1", "read=Reads.")
		j := f.start()
		j.hasRead(1)
		b.StopTimer()
		if held := j.Engine.Stats().Verdicts.Sightings; held < servers*tools {
			b.Fatalf("the judge holds %d sightings", held)
		}
		j.stop()
		b.StartTimer()
	}
}
