package services

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcptap/internal/traffic"
)

// CorpusFile returns the path of a file of the corpus, which is kept outside the project.
func CorpusFile(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("MCPTAP_CI_CORPUS")
	if dir == "" {
		Missing(t, "MCPTAP_CI_CORPUS does not name the corpus")
	}
	return filepath.Join(dir, name)
}

func corpusText(t testing.TB, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(CorpusFile(t, name))
	if err != nil || len(text) == 0 {
		t.Fatalf("%s is missing or empty: %v", name, err)
	}
	return text
}

func decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// CorpusRows decodes a JSON Lines file of the corpus.
func CorpusRows[T any](t testing.TB, name string) (rows []T) {
	t.Helper()
	for line := range bytes.Lines(corpusText(t, name)) {
		rows = append(rows, decode[T](t, line))
	}
	return rows
}

// Release is what one release of a real server answered.
type Release struct {
	PackageVersion string
	Server         traffic.Server
}

// Releases returns each recorded server's releases, the oldest first.
func Releases(t testing.TB) (histories [][]Release) {
	t.Helper()
	for _, server := range decode[[]struct {
		Name     string `json:"name"`
		Releases []struct {
			Version string `json:"package_version"`
			File    string `json:"file"`
		} `json:"releases"`
	}](t, corpusText(t, "releases/index.json")) {
		var history []Release
		for _, release := range server.Releases {
			history = append(history, Release{release.Version, recorded(t, server.Name+".example", "releases/"+release.File)})
		}
		histories = append(histories, history)
	}
	if len(histories) == 0 {
		t.Fatal("the corpus has no releases")
	}
	return histories
}

func recorded(t testing.TB, host, name string) traffic.Server {
	t.Helper()
	server := traffic.Server{Host: host, SSE: true}
	for _, row := range CorpusRows[struct {
		Line string `json:"line"`
	}](t, name) {
		result := decode[struct {
			Result struct {
				Info struct {
					Version string `json:"version"`
				} `json:"serverInfo"`
				Instructions string           `json:"instructions"`
				Tools        []jsontext.Value `json:"tools"`
				Prompts      []jsontext.Value `json:"prompts"`
			} `json:"result"`
		}](t, []byte(row.Line)).Result
		server.Version, server.Instructions = cmp.Or(result.Info.Version, server.Version), cmp.Or(result.Instructions, server.Instructions)
		for _, tool := range result.Tools {
			server.Tools = append(server.Tools, string(tool))
		}
		for _, prompt := range result.Prompts {
			server.Prompts = append(server.Prompts, string(prompt))
		}
	}
	return server
}
