package splunk

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"mcptap/baseline/cases"
)

// Result is the outcome of one check, which passed if it has no problem.
type Result struct {
	Name, Problem string
	// Advice marks a problem that leaves the app working.
	Advice bool
}

type savedSearch struct {
	Search    string `json:"search"`
	Disabled  bool   `json:"disabled"`
	Scheduled bool   `json:"is_scheduled"`
	Actions   string `json:"actions"`
}

var shippedSearch = regexp.MustCompile(`(?m)^\[(.+)\]\n((?:.+\n)*)`)

// Check has Splunk parse the installed searches, run the self-test and hand over the baseline, and changes nothing.
func (c *Client) Check(ctx context.Context) ([]Result, error) {
	installed, err := c.savedSearches(ctx)
	if err != nil {
		return nil, err
	}
	conf, err := app.ReadFile("app/default/savedsearches.conf")
	if err != nil {
		return nil, err
	}
	var results []Result
	for _, stanza := range shippedSearch.FindAllStringSubmatch(string(conf), -1) {
		result, settings := Result{Name: stanza[1]}, stanza[2]
		saved, found := installed[result.Name]
		if !found {
			result.Problem = "is missing: install the app that this mcptap packages"
		} else if result.Problem, err = c.parse(ctx, saved.Search); err != nil {
			return nil, err
		}
		switch {
		case result.Problem != "":
		case strings.Contains(settings, "enableSched = 1") && (saved.Disabled || !saved.Scheduled):
			result.Problem = "is not scheduled"
		case strings.Contains(result.Name, "Paging") && saved.Actions == "":
			result.Problem, result.Advice = "has no alert action, so nobody is paged", true
		}
		results = append(results, result)
	}
	for _, spl := range reviewSearches() {
		problem, err := c.parse(ctx, strings.ReplaceAll(spl, "ID", strings.Repeat("a", 64)))
		if err != nil {
			return nil, err
		}
		results = append(results, Result{Name: spl, Problem: problem})
	}
	verdicts := Result{Name: "Verdicts of the self-test"}
	if err := c.runSelfTest(ctx); err != nil {
		verdicts.Problem = err.Error()
	}
	store := Result{Name: "Records in the KV store"}
	if _, _, err := c.readAll(ctx, time.Time{}); err != nil {
		store.Problem = err.Error()
	}
	return append(results, verdicts, store), nil
}

// reviewSearches use the macros that no saved search does.
func reviewSearches() []string {
	return []string{
		"| `mcptap_select(ID)` | `mcptap_texts` | `mcptap_reject`",
		"| `mcptap_first_seen` | `mcptap_approve`",
		"| `mcptap_inventory`",
		"| `mcptap_history(ID)`",
		"`mcptap_exposure(ID)`",
	}
}

func (c *Client) savedSearches(ctx context.Context) (map[string]savedSearch, error) {
	var feed struct {
		Entry []struct {
			Name    string      `json:"name"`
			Content savedSearch `json:"content"`
		} `json:"entry"`
	}
	err := c.get(ctx, "saved/searches", url.Values{"count": {"0"}, "search": {"eai:acl.app=" + appID}}, &feed)
	searches := map[string]savedSearch{}
	for _, entry := range feed.Entry {
		searches[entry.Name] = entry.Content
	}
	return searches, err
}

// parse returns what Splunk's parser has against a search, without running any part of it.
func (c *Client) parse(ctx context.Context, spl string) (problem string, err error) {
	if !strings.HasPrefix(strings.TrimSpace(spl), "|") {
		spl = "search " + spl
	}
	err = c.postForm(ctx, "search/v2/parser", url.Values{"q": {spl}, "parse_only": {"true"}}, &struct{}{})
	if errors.Is(err, errBadRequest) {
		return err.Error(), nil
	}
	return "", err
}

func (c *Client) runSelfTest(ctx context.Context) error {
	var reply struct {
		Results []struct {
			Result   string `json:"result"`
			Name     string `json:"name"`
			Expected string `json:"expected"`
			Actual   string `json:"actual"`
		} `json:"results"`
	}
	form := url.Values{"search": {"| `mcptap_self_test`"}, "exec_mode": {"oneshot"}, "count": {"0"}}
	if err := c.postForm(ctx, "search/jobs", form, &reply); err != nil {
		return err
	}
	var failures []error
	for _, r := range reply.Results {
		if r.Result != "pass" {
			failures = append(failures, fmt.Errorf("%q gave %q, not %q", r.Name, r.Actual, r.Expected))
		}
	}
	all, err := cases.All()
	if len(reply.Results) != len(all) {
		failures = append(failures, fmt.Errorf("ran %d cases, and this mcptap has %d", len(reply.Results), len(all)))
	}
	return errors.Join(append(failures, err)...)
}
