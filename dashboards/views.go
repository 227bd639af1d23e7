// Package dashboards holds the Splunk dashboards and the Elastic detection rules.
package dashboards

import (
	"bytes"
	"embed"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The sources are YAML, in which a search can have lines and a choice can have a comment.
//
//go:embed studio/*.yaml
var sources embed.FS

// shared comes before each view's source, for its anchors.
//
//go:embed studio.yaml
var shared []byte

// view is the file in which Splunk keeps a Dashboard Studio definition.
type view struct {
	XMLName     xml.Name `xml:"dashboard"`
	Version     int      `xml:"version,attr"`
	Theme       string   `xml:"theme,attr"`
	Label       string   `xml:"label"`
	Description string   `xml:"description"`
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
	var document map[string]any
	if err := yaml.Unmarshal(slices.Concat(shared, source), &document); err != nil {
		return nil, err
	}
	delete(document, "shared")
	var definition bytes.Buffer
	encoder := json.NewEncoder(&definition)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	v := view{Version: 2, Theme: "light", Label: fmt.Sprint(document["title"]), Description: fmt.Sprint(document["description"])}
	v.Definition.JSON = definition.Bytes()
	return xml.MarshalIndent(v, "", "  ")
}
