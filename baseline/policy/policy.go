// Package policy resolves the operator's per-server rules.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"mcptap/baseline"
	"mcptap/baseline/diff"
	"mcptap/baseline/rfc3339"
	"mcptap/internal/servername"
)

// Rule sets what the operator knows of the servers that it matches.
type Rule struct {
	// Match is a glob over mcp_server, in which * stands for any text, ? for one character, and letter case is ignored.
	Match         string   `yaml:"match"`
	Name          string   `yaml:"name"`
	Owner         string   `yaml:"owner"`
	DeployVersion string   `yaml:"deploy_version"`
	Dynamic       bool     `yaml:"dynamic"`
	Version       string   `yaml:"version"`
	Volatile      []string `yaml:"volatile"`
	Environment   string   `yaml:"environment"`
	// Deny, if given, holds all that --enforce denies: drift verdicts, and the route page. DenyNew adds unapproved new tools.
	Deny    []string `yaml:"deny"`
	DenyNew bool     `yaml:"deny_new"`
	// Expires ends all that the rule silences, but not its name, since a new name would start an empty baseline.
	Expires Date `yaml:"expires"`
}

// Date is a day, from its first moment in UTC, or an exact time in RFC 3339.
type Date struct{ time.Time }

// UnmarshalText reads either form.
func (d *Date) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.DateOnly, string(text))
	if err != nil {
		parsed, err = rfc3339.Parse(string(text))
	}
	d.Time = parsed
	return err
}

// Rules is a list of rules in which, for each setting, the first match that has it wins.
type Rules struct {
	rules  []Rule
	globs  []*regexp.Regexp
	hidden servername.Cache
}

// Compile checks the rules and prepares them for matching, with their names in Unicode's NFC.
func Compile(rules []Rule) (*Rules, error) {
	compiled := &Rules{hidden: servername.NewCache()}
	for i, rule := range rules {
		err := rule.Validate()
		if err != nil {
			return nil, fmt.Errorf("server rule %d: %w", i+1, err)
		}
		rule.Match = norm.NFC.String(rule.Match)
		rule.Name = norm.NFC.String(rule.Name)
		glob := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(rule.Match))
		compiled.rules = append(compiled.rules, rule)
		compiled.globs = append(compiled.globs, regexp.MustCompile("(?is)^"+glob+"$"))
	}
	return compiled, nil
}

// Validate checks one rule.
func (r *Rule) Validate() error {
	switch {
	case r.Match == "":
		return errors.New("a rule needs match, a glob such as files.example.com/*")
	case strings.Contains(r.Match, "://"):
		return fmt.Errorf("match %q has a scheme, and mcp_server never does", r.Match)
	case r.Version != "" && !strings.EqualFold(r.Version, "uninformative"):
		return fmt.Errorf("version can only be \"uninformative\", not %q; a version that you know goes in deploy_version", r.Version)
	}
	for _, denied := range r.Deny {
		if !baseline.Verdict(strings.ToLower(denied)).Drifted() && !strings.EqualFold(denied, string(baseline.Page)) {
			return fmt.Errorf("deny takes page, version_drift, unversioned_drift, silent_drift and rejected, not %q; for new tools, set deny_new", denied)
		}
	}
	_, err := diff.NewMatcher(r.Volatile)
	if err != nil {
		return fmt.Errorf("volatile: %w", err)
	}
	return CheckDeployVersion("deploy_version", r.DeployVersion)
}

// variable matches the start of ${VAR}, $VAR, $(VAR) and {{ VAR }}, and the whole of %VAR%.
var variable = regexp.MustCompile(`\$[\w{(]|\{\{|%[A-Za-z_]\w*%`)

// HasVariable reports whether text holds a variable that a shell or a template should have expanded.
func HasVariable(text string) bool { return variable.MatchString(text) }

// CheckDeployVersion refuses an unexpanded variable, which would stay the same through every deploy.
func CheckDeployVersion(key, version string) error {
	if HasVariable(version) {
		return fmt.Errorf("%s %q holds a variable that was not expanded; give the version itself", key, version)
	}
	return nil
}

// For merges the rules that match any of a server's names, such as the one on the wire and its alias.
func (r *Rules) For(now time.Time, names ...string) Rule {
	var merged Rule
	for i := range r.rules {
		matches := func(name string) bool { return r.matches(i, norm.NFC.String(name)) }
		if slices.ContainsFunc(names, matches) {
			merged.inherit(&r.rules[i], now)
		}
	}
	return merged
}

// Named merges the rules for an mcp_server whose name on the wire is not known: those that match it, and those that gave it.
func (r *Rules) Named(now time.Time, name string) Rule {
	name = norm.NFC.String(name)
	var merged Rule
	for i := range r.rules {
		if r.gave(i, name) || r.matches(i, name) {
			merged.inherit(&r.rules[i], now)
		}
	}
	return merged
}

// matches reports whether a rule's glob fits a name or, if it spells out the keys that the name hides, the name with them.
func (r *Rules) matches(i int, name string) bool {
	if r.globs[i].MatchString(name) {
		return true
	}
	if !servername.HasMark(name) {
		return false
	}
	former, ok := servername.Guess(name, r.rules[i].Match)
	return ok && r.globs[i].MatchString(former) && r.hidden.Hide(former) == name
}

// gave reports whether a name is a rule's, which records may have had hidden for looking like a URL with a key.
func (r *Rules) gave(i int, name string) bool {
	given := r.rules[i].Name
	return given == name || servername.HasMark(name) && r.hidden.Hide(given) == name
}

func (r *Rule) inherit(from *Rule, now time.Time) {
	r.Name = cmp.Or(r.Name, from.Name)
	r.Owner = cmp.Or(r.Owner, from.Owner)
	r.DeployVersion = cmp.Or(r.DeployVersion, from.DeployVersion)
	r.DenyNew = r.DenyNew || from.DenyNew
	if !from.Expires.IsZero() {
		if !now.Before(from.Expires.Time) {
			return
		}
		if r.Expires.IsZero() || from.Expires.Before(r.Expires.Time) {
			r.Expires = from.Expires
		}
	}
	r.Dynamic = r.Dynamic || from.Dynamic
	r.Version = cmp.Or(r.Version, from.Version)
	r.Environment = cmp.Or(r.Environment, strings.ToLower(from.Environment))
	if r.Volatile == nil {
		r.Volatile = from.Volatile
	}
	if r.Deny == nil {
		r.Deny = from.Deny
	}
}

// Denies reports whether enforcement denies a definition with a verdict. By default it denies all that drifted or pages.
func (r *Rule) Denies(verdict baseline.Verdict, pages bool) bool {
	switch {
	case verdict == baseline.NewTool && r.DenyNew:
		return true
	case r.Deny == nil:
		return verdict.Drifted() || pages
	}
	return slices.ContainsFunc(r.Deny, func(denied string) bool {
		return strings.EqualFold(denied, string(verdict)) || pages && strings.EqualFold(denied, string(baseline.Page))
	})
}

// Policy returns the part of the rule that the verdict takes.
func (r *Rule) Policy() baseline.Policy {
	return baseline.Policy{Dynamic: r.Dynamic, UninformativeVersion: r.Version != "", Dev: r.Environment == "dev"}
}
