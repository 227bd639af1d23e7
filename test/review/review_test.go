// Package review_test checks what the baseline exports against CycloneDX's schema and real servers' definitions.
package review_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"mcptap/baseline"
	"mcptap/baseline/export"
	"mcptap/baseline/file"
	"mcptap/baseline/review/reviewtest"
	"mcptap/test/services"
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

func TestEachServersHistoryFitsAConfigMapAndSurvivesIt(t *testing.T) {
	histories := services.Releases(t)
	exported := func(tap *reviewtest.Tap) []byte {
		var out bytes.Buffer
		records, err := tap.Review().Records()
		tap.Check(err)
		tap.Check(file.Write(&out, records))
		return out.Bytes()
	}
	for _, history := range histories {
		name, first, second := history[0].Server.Host, reviewtest.New(t), reviewtest.New(t)
		for _, release := range history {
			var tools []baseline.Definition
			for _, tool := range release.Server.Tools {
				tools = append(tools, baseline.Parse(baseline.Tool, []byte(tool)))
			}
			first.Serve(name, release.PackageVersion, tools...)
			for _, paged := range first.Decide(baseline.Approve).Left {
				first.Decide(baseline.Approve, paged.ID)
			}
		}
		text := exported(first)
		records, err := file.Read(bytes.NewReader(text))
		second.Check(err)
		second.Write(records.Batches()...)
		t.Logf("%s: %d definitions in %d KiB", name, len(records.Texts), len(text)>>10)
		if len(records.Texts) == 0 || len(text) >= 1<<20 || !bytes.Equal(exported(second), text) || len(second.Review().Pending()) > 0 {
			t.Errorf("%s: want a file under 1 MiB that imports as it was, with nothing pending", name)
		}
	}
}
