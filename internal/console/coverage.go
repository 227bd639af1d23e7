package console

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"mcptap/baseline"
	"mcptap/emitter"
	"mcptap/internal/capture"
	"mcptap/internal/engine"
)

// Coverage says how much of a capture was understood and, where nothing was, the likely cause.
func Coverage(w io.Writer, s *engine.Stats) {
	found := &s.Verdicts
	fmt.Fprintf(w, "\nRead      %s, %s, %s (%d encrypted)\n", counted(s.Capture.Packets, "packet"), humanize.Bytes(s.Capture.Bytes),
		counted(s.Decode.Connections, "connection"), s.Decode.Encrypted)
	fmt.Fprintf(w, "MCP       %s, %s, %s\n", counted(s.Decode.Messages, "message"), counted(found.Listings, "listing"),
		counted(found.Events[emitter.ToolsList], "tool"))
	fmt.Fprintf(w, "Changes   %d to page, %d to review\n", found.Changes[baseline.Page], found.Changes[baseline.Review])
	fmt.Fprintf(w, "Blind     %s\n", tally(found.BlindSpots))
	if skipped := tally(s.Capture.Discards); skipped != tally(nil) {
		fmt.Fprintf(w, "Skipped   %s\n", skipped)
	}
	if found.Listings == 0 {
		fmt.Fprintf(w, "\n%s\n", likelyCause(s))
	}
}

func likelyCause(s *engine.Stats) string {
	const none = "No MCP traffic was found. "
	blind := s.Verdicts.BlindSpots
	switch {
	case blind[baseline.ReasonUnreadable] > 0:
		return "Nothing was judged, because the baseline cannot be read. Mend that, and read the capture again."
	case s.Decode.Messages > 0 && blind[string(capture.OneSided)] > 0:
		return "No listing was seen, and only one direction was mirrored. Listings travel from the server to the client."
	case s.Decode.Messages > 0:
		return "No listing was read. Clients list when they connect, so capture from before a session starts, with no snap length (tcpdump -s 0)."
	case s.Capture.Packets == 0:
		return none + "The capture holds no packets."
	case s.Decode.Encrypted > 0:
		return none + "Some connections are encrypted: give --keylog, or capture behind the place where TLS ends."
	case s.Capture.Gaps > 0:
		return none + "Bytes are missing from the streams: capture with no snap length (tcpdump -s 0)."
	case s.Decode.Connections == 0:
		return none + "No packet holds TCP data: check the interface and the capture filter. A stdio server needs mcptap wrap."
	case s.Decode.Exchanges == 0:
		return none + "No connection speaks HTTP: check the ports that were captured. A stdio server needs mcptap wrap."
	}
	return none + "The HTTP in the capture carries no MCP messages: check that it includes the MCP server's address and port."
}

func counted(n uint64, noun string) string { return english.Plural(int(n), noun, "") }

func tally(counts map[string]uint64) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if counts[reason] > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", humanize.Comma(int64(counts[reason])), reason))
		}
	}
	if len(parts) == 0 {
		return "none"
	}
	return strings.Join(parts, ", ")
}
