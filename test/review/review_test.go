// Package review_test checks what the baseline exports against CycloneDX's schema and real servers' definitions.
package review_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcptap/baseline"
	"mcptap/baseline/export"
	"mcptap/baseline/file"
	"mcptap/baseline/review/reviewtest"
)

// cycloneDXSchema compiles the schema that ships in CycloneDX's Go module.
func cycloneDXSchema(tap *reviewtest.Tap) *jsonschema.Schema {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output()
	tap.Check(err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for _, name := range []string{"bom-1.6.schema.json", "spdx.schema.json", "jsf-0.82.schemax.json"} {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema", name))
		tap.Check(err)
		schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		tap.Check(err)
		tap.Check(compiler.AddResource("http://cyclonedx.org/schema/"+strings.Replace(name, "schemax", "schema", 1), schema))
	}
	schema, err := compiler.Compile("http://cyclonedx.org/schema/bom-1.6.schema.json")
	tap.Check(err)
	return schema
}

func TestTheBillIsValidCycloneDX(t *testing.T) {
	story := reviewtest.Story(t)
	story.Serve("odd", strings.Repeat("\u200b", 200), reviewtest.Tool("", ""),
		baseline.Parse(baseline.Instructions, nil), baseline.Parse(baseline.Prompt, []byte(`{"name":"p"}`)))
	schema := cycloneDXSchema(story)
	validate := func(text string) error {
		bom, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		story.Check(err)
		return schema.Validate(bom)
	}
	for _, tap := range []*reviewtest.Tap{story, reviewtest.New(t)} {
		var out strings.Builder
		tap.Check(export.CycloneDX(&out, tap.Review(), "v1"))
		tap.Check(validate(out.String()))
		if validate(strings.ReplaceAll(out.String(), `"application"`, `"server"`)) == nil {
			t.Error("the schema accepts a component type that it does not have")
		}
	}
}

func corpus(t *testing.T, name string) []byte {
	t.Helper()
	dir := os.Getenv("MCPTAP_CI_CORPUS")
	if dir == "" && os.Getenv("CI") == "" {
		t.Skip("MCPTAP_CI_CORPUS does not name the corpus")
	}
	content, err := os.ReadFile(filepath.Join(dir, "releases", name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// listed returns the tools in a recorded exchange.
func listed(tap *reviewtest.Tap, recording []byte) (tools []baseline.Definition) {
	for line := range bytes.Lines(recording) {
		var row struct {
			Line string `json:"line"`
		}
		var message struct {
			Result struct {
				Tools []jsontext.Value `json:"tools"`
			} `json:"result"`
		}
		tap.Check(json.Unmarshal(line, &row))
		tap.Check(json.Unmarshal([]byte(row.Line), &message))
		for _, tool := range message.Result.Tools {
			tools = append(tools, baseline.Parse(baseline.Tool, tool))
		}
	}
	return tools
}

func TestEachServersHistoryFitsAConfigMapAndSurvivesIt(t *testing.T) {
	var servers []struct {
		Name     string `json:"name"`
		Releases []struct {
			Version string `json:"package_version"`
			File    string `json:"file"`
		} `json:"releases"`
	}
	if err := json.Unmarshal(corpus(t, "index.json"), &servers); err != nil || len(servers) == 0 {
		t.Fatalf("%d servers: %v", len(servers), err)
	}
	exported := func(tap *reviewtest.Tap) []byte {
		var out bytes.Buffer
		records, err := tap.Review().Records()
		tap.Check(err)
		tap.Check(file.Write(&out, records))
		return out.Bytes()
	}
	for _, server := range servers {
		first, second := reviewtest.New(t), reviewtest.New(t)
		for _, release := range server.Releases {
			first.Serve(server.Name, release.Version, listed(first, corpus(t, release.File))...)
			first.Decide(baseline.Approve)
		}
		text := exported(first)
		records, err := file.Read(bytes.NewReader(text))
		second.Check(err)
		second.Check(second.Store.Merge(records))
		t.Logf("%s: %d definitions in %d KiB", server.Name, len(records.Texts), len(text)>>10)
		if len(records.Texts) == 0 || len(text) >= 1<<20 || !bytes.Equal(exported(second), text) || len(second.Review().Pending()) > 0 {
			t.Errorf("%s: want a file under 1 MiB that imports as it was, with nothing pending", server.Name)
		}
	}
}
