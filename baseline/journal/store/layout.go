package store

import (
	"slices"

	"mcptap/baseline"
)

// A packed record begins with one of these. Changing a tag or a layout changes the format.
const (
	tagSighting = iota + 1
	tagFinding
	tagComparison
	tagServing
	tagListed
	tagOpening
	tagAddress
	tagWindow
	tagEviction
	tagSummary
)

// blank returns an empty record for a tag, or nil.
func blank(tag int64) baseline.Record {
	switch tag {
	case tagSighting:
		return new(baseline.Sighting)
	case tagFinding:
		return new(baseline.Finding)
	case tagComparison:
		return new(baseline.Comparison)
	case tagServing:
		return new(baseline.Serving)
	case tagListed:
		return new(baseline.Listed)
	case tagOpening:
		return new(baseline.Opening)
	case tagAddress:
		return new(baseline.Address)
	case tagWindow:
		return new(baseline.Window)
	case tagEviction:
		return new(baseline.Eviction)
	case tagSummary:
		return new(baseline.Summary)
	}
	return nil
}

func packRecord(record baseline.Record) []byte { return pack((*codec).record, &record) }

func unpackRecord(packed string) (record baseline.Record, err error) {
	err = unpack((*codec).record, packed, &record)
	return record, err
}

func (c *codec) record(record *baseline.Record) {
	if c.reading {
		*record = blank(c.number(0))
	}
	switch r := (*record).(type) {
	case *baseline.Sighting:
		c.tag(tagSighting)
		c.sighting(r)
	case *baseline.Finding:
		c.tag(tagFinding)
		c.finding(r)
	case *baseline.Comparison:
		c.tag(tagComparison)
		c.texts(&r.Server, &r.ToolKey, &r.Pin, &r.LookAlike, &r.ReferencePin)
		c.lists(&r.NewCues)
	case *baseline.Serving:
		c.tag(tagServing)
		c.texts(&r.ToolKey, &r.Pin, &r.Variant)
		c.time(&r.At)
	case *baseline.Listed:
		c.tag(tagListed)
		c.texts((*string)(&r.Kind))
		c.entries(&r.Entries)
	case *baseline.Opening:
		c.tag(tagOpening)
		c.texts((*string)(&r.Kind), &r.Chain)
		c.time(&r.Since)
		c.time(&r.Until)
	case *baseline.Address:
		c.tag(tagAddress)
		c.texts(&r.WireName)
		c.flag(&r.Named)
		c.lists(&r.Places)
		c.time(&r.Updated)
	case *baseline.Window:
		c.tag(tagWindow)
		c.texts(&r.Server, &r.Reason)
		c.time(&r.Until)
	case *baseline.Eviction:
		c.tag(tagEviction)
		c.texts(&r.ToolKey, &r.Pin)
	case *baseline.Summary:
		c.tag(tagSummary)
		c.summary(r)
	default:
		c.damaged = true
	}
}

// tag writes one. A reader has taken it already, to know what to read.
func (c *codec) tag(tag int64) {
	if !c.reading {
		c.number(tag)
	}
}

func (c *codec) sighting(s *baseline.Sighting) {
	c.texts(&s.Server, (*string)(&s.Kind), &s.Name, &s.ToolKey, &s.Pin, &s.DescHash, &s.Schema, &s.Version, &s.ListingID)
	c.time(&s.First)
	c.lists(&s.Cues, &s.WeakCues)
	c.flag(&s.MidSession)
	c.flag(&s.Ambiguous)
}

func (c *codec) finding(f *baseline.Finding) {
	c.texts(&f.Server, (*string)(&f.Kind), &f.Name, &f.ToolKey, &f.Pin, &f.Version, &f.ChangeID,
		(*string)(&f.Verdict), (*string)(&f.Route), (*string)(&f.Reference), &f.ReferencePin, &f.PreviousVersion)
	c.time(&f.At)
	c.lists(&f.Reasons, &f.NewCues, &f.Paths, &f.WeakCues)
	if n := c.number(int64(f.Decisions)); c.reading {
		f.Decisions = int(n)
	}
	c.flag(&f.Reported)
	if c.more(f.LookAlike != "") {
		c.texts(&f.LookAlike)
	}
}

func (c *codec) summary(s *baseline.Summary) {
	c.texts((*string)(&s.Kind), &s.Name, &s.ToolKey, &s.Pin, &s.First.ListingID, &s.First.Version, &s.Version)
	c.numbers(&s.First.Micros, &s.Latest, &s.VersionAt, &s.VersionedAt)
	c.lists(&s.Versions, &s.Cues)
	c.flag(&s.Unambiguous)
	c.flag(&s.MidSession)
	if c.reading {
		s.First.Pin = s.Pin
	}
}

func (c *codec) entries(entries *[]baseline.Entry) {
	for i := range sized(c, entries) {
		e := &(*entries)[i]
		c.texts(&e.Name, &e.ToolKey, &e.Pin)
	}
	if c.more(slices.ContainsFunc(*entries, func(e baseline.Entry) bool { return e.Like != "" })) {
		for i := range *entries {
			c.texts(&(*entries)[i].Like)
		}
	}
}

// records lays out a checkpoint, in which each record is packed as it would be alone.
func (c *codec) records(records *[]baseline.Record) {
	for i := range sized(c, records) {
		var packed string
		if !c.reading {
			packed = string(packRecord((*records)[i]))
		}
		c.texts(&packed)
		if c.reading && unpack((*codec).record, packed, &(*records)[i]) != nil {
			c.damaged = true
		}
	}
}
