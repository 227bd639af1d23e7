package spltest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// alertLimit is the most per-result alerts of one run.
const alertLimit = 500

// Alert is one firing of a saved search.
type Alert struct {
	Name string
	Row  Row
}

// RunSaved runs a saved search as the scheduler does, and returns the rows that are not throttled.
func (s *Splunk) RunSaved(name string) (rows []Row, err error) {
	defer catch(&err)
	saved := s.confs["savedsearches"][name]
	if saved == nil {
		refuse("no saved search %q", name)
	}
	t, err := s.Between(saved["search"], saved["dispatch.earliest_time"], saved["dispatch.latest_time"])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	now := []string{strconv.FormatInt(s.Now.Unix(), 10)}
	s.events = append(s.events, Row{
		"index": {"_internal"}, "sourcetype": {"scheduler"}, "_time": now, "_indextime": now,
		"savedsearch_name": {name}, "status": {"success"}, "result_count": {strconv.Itoa(len(t.Rows))},
	})
	if saved["alert.suppress"] != "1" {
		return t.Rows, nil
	}
	if saved["alert.digest_mode"] != "0" {
		refuse("%s: only per-result throttling is known", name)
	}
	for _, r := range t.Rows[:min(len(t.Rows), alertLimit)] {
		key, ok := lookupKey(r, split(saved["alert.suppress.fields"], ","))
		if !ok {
			refuse("%s: a result lacks a field that it is throttled by", name)
		}
		if !s.Now.Before(s.throttled[name+key]) {
			s.throttled[name+key] = s.Now.Add(span(saved["alert.suppress.period"]))
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// Advance moves the clock, runs each enabled search whenever it is due, and returns the alerts.
func (s *Splunk) Advance(d time.Duration) (alerts []Alert, err error) {
	defer catch(&err)
	end, searches := s.Now.Add(d), s.confs["savedsearches"]
	for s.Now = s.Now.Truncate(time.Minute).Add(time.Minute); !s.Now.After(end); s.Now = s.Now.Add(time.Minute) {
		for _, name := range slices.Sorted(maps.Keys(searches)) {
			saved := searches[name]
			if saved["enableSched"] != "1" || saved["disabled"] == "1" || !due(saved["cron_schedule"], s.Now) {
				continue
			}
			for _, r := range must(s.RunSaved(name)) {
				if saved["counttype"] == "number of events" {
					alerts = append(alerts, Alert{name, r})
				}
			}
		}
	}
	s.Now = end
	return alerts, nil
}

// due knows *, N, */STEP and FROM-TO/STEP.
func due(cron string, at time.Time) bool {
	fields := strings.Fields(cron)
	if len(fields) != 5 {
		refuse("not a cron schedule: %q", cron)
	}
	for i, n := range []int{at.Minute(), at.Hour(), at.Day(), int(at.Month()), int(at.Weekday())} {
		bounds, every, stepped := strings.Cut(strings.Replace(fields[i], "*", "0-59", 1), "/")
		first, last, ranged := strings.Cut(bounds, "-")
		if !ranged {
			last = first
		}
		from, to := must(strconv.Atoi(first)), must(strconv.Atoi(last))
		if n < from || n > to || stepped && (n-from)%must(strconv.Atoi(every)) != 0 {
			return false
		}
	}
	return true
}

// savedSearches is the REST collection, whose field actions names the alert actions that are switched on.
func (s *Splunk) savedSearches(Table) Table {
	var t Table
	for title, saved := range s.confs["savedsearches"] {
		var actions []string
		for _, key := range slices.Sorted(maps.Keys(saved)) {
			if name, ok := strings.CutPrefix(key, "action."); ok && !strings.Contains(name, ".") && saved[key] == "1" {
				actions = append(actions, name)
			}
		}
		t.Rows = append(t.Rows, Row{
			"title": {title}, "actions": {strings.Join(actions, ",")},
			"disabled": {cmp.Or(saved["disabled"], "0")}, "is_scheduled": {cmp.Or(saved["enableSched"], "0")},
		})
	}
	return t
}
