package dashboards_test

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mcptap/dashboards"
	"mcptap/sinks/elastic"
)

func rules(t *testing.T, source string) (all []dashboards.Rule) {
	t.Helper()
	var file bytes.Buffer
	if err := dashboards.WriteRules(&file, source); err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(file.Bytes()) {
		var rule dashboards.Rule
		if err := json.Unmarshal(line, &rule); err != nil {
			t.Fatal(err)
		}
		if bytes.Contains(line, []byte(`":""`)) || bytes.Contains(line, []byte(`":null`)) || bytes.Contains(line, []byte(`":0`)) {
			t.Errorf("a field is unset in %s", line)
		}
		all = append(all, rule)
	}
	return all
}

// A new id would leave a user with the old rule as well, and two pages for each finding.
func TestRuleIDsNeverChange(t *testing.T) {
	want := []string{
		"4877cb68-d3ff-4a87-bf14-ba4eba8ec829", "e600bdf5-806b-4974-9dcf-9df95768a7ad", "488f2861-7b2e-4f17-b1f4-a0065d1550c2",
		"f902d16c-c4e6-4fbd-b037-d157da20de18", "3a1cc8da-12f9-4453-b2f2-8c9565f48562", "3e5a7c50-3189-4c07-9a0c-651f2d36a9b4",
		"a4cff879-d7a3-478a-b9ef-00bc745a5fa5", "36b71a1d-ce35-4386-b7f0-ff924b7aa966", "f51f9672-6eba-4de7-9f19-25773946ec37",
		"65fb960a-c26a-4ded-903f-a33db81166a5",
	}
	for _, source := range []string{"taps", "fleet"} {
		var got []string
		for _, rule := range rules(t, source) {
			got = append(got, rule.ID)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got)\n%s", source, diff)
		}
	}
}

// Elasticsearch answers a query on a misspelt field with no documents and no error.
func TestRulesNameOnlyMappedFields(t *testing.T) {
	field := regexp.MustCompile(`\b(mcptap|event|observer|data_stream)\.\w+`)
	mapping := elastic.NewMapping()
	for _, rule := range rules(t, "fleet") {
		text := strings.Join(append(rule.Highlighted.Fields, rule.Query, rule.Timestamp, rule.Note), " ")
		for _, name := range field.FindAllString(strings.ReplaceAll(text, "logs-mcptap.events", ""), -1) {
			if object, leaf, _ := strings.Cut(name, "."); mapping.Properties[object].Properties[leaf] == nil {
				t.Errorf("%s: %s is not mapped", rule.Name, name)
			}
		}
	}
}

func TestUnknownSourceIsRefused(t *testing.T) {
	if err := dashboards.WriteRules(io.Discard, "both"); err == nil || !strings.Contains(err.Error(), "taps or fleet") {
		t.Errorf("error is %v", err)
	}
}
