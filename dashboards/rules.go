package dashboards

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

//go:embed elastic/rules.yaml
var ruleSource []byte

// Rule is a detection rule as Kibana imports it.
type Rule struct {
	ID          string   `yaml:"rule_id" json:"rule_id"`
	Version     int      `yaml:"version" json:"version"`
	Name        string   `yaml:"name" json:"name"`
	Description string   `yaml:"description" json:"description"`
	Enabled     bool     `yaml:"enabled" json:"enabled"`
	Severity    string   `yaml:"severity" json:"severity"`
	RiskScore   int      `yaml:"risk_score" json:"risk_score"`
	Type        string   `yaml:"type" json:"type"`
	Language    string   `yaml:"language" json:"language"`
	Index       []string `yaml:"index" json:"index,omitempty"`
	Query       string   `yaml:"query" json:"query"`
	Interval    string   `yaml:"interval" json:"interval"`
	From        string   `yaml:"from" json:"from"`
	Timestamp   string   `yaml:"timestamp_override" json:"timestamp_override"`
	MaxSignals  int      `yaml:"max_signals" json:"max_signals"`
	Author      []string `yaml:"author" json:"author"`
	Tags        []string `yaml:"tags" json:"tags"`
	Note        string   `yaml:"note" json:"note"`
	Highlighted struct {
		Fields []string `yaml:"field_names" json:"field_names"`
	} `yaml:"investigation_fields" json:"investigation_fields"`
}

// WriteRules writes the Elastic rules as NDJSON, alerting on the verdicts of one source: taps or fleet.
// A rule has the same id under both, so that importing one set replaces the other.
func WriteRules(w io.Writer, source string) error {
	var file struct {
		Sources        map[string]string
		Judged, Others []Rule
	}
	if err := yaml.Unmarshal(ruleSource, &file); err != nil {
		return err
	}
	clause, known := file.Sources[source]
	if !known {
		return fmt.Errorf("the source of verdicts is %q, and must be taps or fleet", source)
	}
	for i := range file.Judged {
		file.Judged[i].Query += " AND " + clause
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	for _, rule := range append(file.Judged, file.Others...) {
		if err := encoder.Encode(rule); err != nil {
			return err
		}
	}
	return nil
}
