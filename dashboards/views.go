// Package dashboards holds the Splunk dashboards and the Elastic detection rules.
package dashboards

import (
	"embed"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The sources are YAML, in which a search can have lines and a choice can have a comment.
//
//go:embed studio/*.yaml
var sources embed.FS

// view is the file in which Splunk keeps a Dashboard Studio definition.
type view struct {
	XMLName     xml.Name `xml:"dashboard"`
	Version     int      `xml:"version,attr"`
	Theme       string   `xml:"theme,attr"`
	Label       string   `xml:"label" yaml:"title"`
	Description string   `xml:"description" yaml:"description"`
	Definition  struct {
		JSON []byte `xml:",cdata"`
	} `xml:"definition"`
}

// Views returns the files of the Splunk app's default/data/ui/views, by name.
func Views() (map[string][]byte, error) {
	names, err := fs.Glob(sources, "studio/*.yaml")
	if err != nil {
		return nil, err
	}
	views := map[string][]byte{}
	for _, name := range names {
		file := "mcptap_" + strings.TrimSuffix(path.Base(name), ".yaml") + ".xml"
		if views[file], err = render(name); err != nil {
			return nil, fmt.Errorf("dashboard %s: %w", name, err)
		}
	}
	return views, nil
}

func render(name string) ([]byte, error) {
	source, err := sources.ReadFile(name)
	if err != nil {
		return nil, err
	}
	v := view{Version: 2, Theme: "light"}
	if err := yaml.Unmarshal(source, &v); err != nil {
		return nil, err
	}
	if v.Definition.JSON, err = toJSON(source, "  "); err != nil {
		return nil, err
	}
	return xml.MarshalIndent(v, "", "  ")
}

func toJSON(source []byte, indent string) ([]byte, error) {
	var document any
	if err := yaml.Unmarshal(source, &document); err != nil {
		return nil, err
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(document)
	return []byte(out.String()), err
}
