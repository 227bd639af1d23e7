package console

import (
	"fmt"
	"io"

	"mcptap/baseline/diff"
	"mcptap/sinks/outputs"
)

// Deliveries says for each sink that the events arrived, or why not.
func Deliveries(w io.Writer, sinks []outputs.SinkStats) {
	fmt.Fprintln(w)
	for _, sink := range sinks {
		switch {
		case sink.Pending > 0 || sink.LastError != "":
			fmt.Fprintf(w, "%s (%s): NOT DELIVERED: %s\n", sink.Name, sink.Target, diff.Visible(sink.LastError))
		case sink.DeadLettered > 0:
			fmt.Fprintf(w, "%s (%s): %s arrived, %d REFUSED\n", sink.Name, sink.Target, counted(sink.Delivered, "event"), sink.DeadLettered)
		default:
			fmt.Fprintf(w, "%s (%s): all %s arrived\n", sink.Name, sink.Target, counted(sink.Delivered, "event"))
		}
	}
}
