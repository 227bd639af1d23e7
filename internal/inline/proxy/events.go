package proxy

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"mcptap/internal/capture"
	"mcptap/internal/inline/enforce"
)

// maxFields bounds the lines of one event that are not data.
const maxFields = 64 << 10

// eventGate judges each event's data, and writes the stream anew in the one form that every client splits alike.
type eventGate struct {
	x      *exchange
	gate   *enforce.Gate
	client *enforce.Outlet

	// line is the line under way, up to the colon if it is data, and fields the event's other lines.
	line, fields []byte
	// afterColon and afterCR are set when the next byte may be a space or a line feed to drop.
	afterColon, afterCR bool
	inData, hasData     bool
	endpoint, leaving   bool
}

func (s *eventGate) write(p []byte) error {
	for len(p) > 0 {
		if s.afterCR && p[0] == '\n' {
			s.afterCR, p = false, p[1:]
			continue
		}
		end := bytes.IndexAny(p, "\r\n")
		if s.afterCR = end >= 0 && p[end] == '\r'; end < 0 {
			return s.text(p)
		}
		if err := errors.Join(s.text(p[:end]), s.endLine()); err != nil {
			return err
		}
		p = p[end+1:]
	}
	return nil
}

// text reads a part of a line.
func (s *eventGate) text(p []byte) error {
	const data = "data:"
	if !s.inData {
		n := min(len(p), max(0, len(data)-len(s.line)))
		if s.line, p = append(s.line, p[:n]...), p[n:]; string(s.line) != data {
			s.line = append(s.line, p[:min(len(p), max(0, maxFields-len(s.line)))]...)
			return nil
		}
		separate := s.hasData
		if s.inData, s.hasData, s.afterColon = true, true, true; separate {
			if err := s.data([]byte("\n")); err != nil {
				return err
			}
		}
	}
	if s.afterColon && len(p) > 0 {
		s.afterColon, p = false, bytes.TrimPrefix(p, []byte(" "))
	}
	return s.data(p)
}

func (s *eventGate) data(p []byte) error {
	if early := s.gate.Hold(p); early != nil {
		return s.client.Pass(s.frame(early), false)
	}
	return nil
}

// frame returns data as it is written, behind the event's other lines if it is the first.
func (s *eventGate) frame(data []byte) []byte {
	var start []byte
	if !s.leaving {
		start, s.fields, s.leaving = slices.Concat(s.fields, []byte("data: ")), nil, true
	}
	return append(start, bytes.ReplaceAll(data, []byte("\n"), []byte("\ndata: "))...)
}

func (s *eventGate) endLine() error {
	line, wasData := s.line, s.inData
	s.line, s.inData = s.line[:0], false
	name, value, _ := strings.Cut(string(line), ":")
	switch {
	case wasData:
	case len(line) == 0:
		return s.dispatch()
	case !slices.Contains([]string{"", "event", "id", "retry"}, name) || strings.Contains(value, "{") || len(s.fields)+len(line) >= maxFields:
		// Clients ignore such a line, or else could find a message in it.
	case name == "" && !s.hasData && len(s.fields) == 0:
		return s.client.Pass(append(line, '\n'), true)
	default:
		s.endpoint = s.endpoint || name == "event" && strings.TrimSpace(value) == "endpoint"
		s.fields = append(append(s.fields, line...), '\n')
	}
	return nil
}

func (s *eventGate) dispatch() error {
	defer func() { s.fields, s.hasData, s.endpoint, s.leaving = nil, false, false, false }()
	if !s.hasData {
		return s.client.Pass(append(s.fields, '\n'), true)
	}
	text := s.gate.End()
	if s.endpoint {
		local, stays := s.x.localise(string(text.Rest), s.x.r.Host)
		if text.Rest = []byte(local); !stays || text.Leaving {
			text.Reason, text.Detail = capture.Undecodable, "the endpoint is on another origin"
			return refusal{s.x.link.Response(text)}
		}
		s.x.link.Endpoint()
	}
	refused := s.x.link.Response(text)
	if refused == nil {
		framed := s.frame(text.Rest)
		return s.client.Pass(slices.Concat(framed, []byte("\n"), s.fields, []byte("\n")), true)
	}
	if text.Leaving {
		if err := s.client.Pass([]byte(enforce.Spoiler+"\n\n"), true); err != nil {
			return err
		}
	}
	return s.client.Send(refused.Reply)
}
