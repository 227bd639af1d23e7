// Package splunk holds the Splunk app, its packager, and the client of its KV store.
package splunk

import (
	"archive/tar"
	"compress/gzip"
	"embed"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"mcptap/dashboards"
)

// appID names the app's directory and its REST namespace.
const appID = "mcptap"

//go:embed app
var app embed.FS

// Files returns the app's files by their paths within it.
func Files() (map[string][]byte, error) {
	files, err := selfTestLookups()
	if err != nil {
		return nil, err
	}
	views, err := dashboards.Views()
	if err != nil {
		return nil, err
	}
	for name, xml := range views {
		files["default/data/ui/views/"+name] = xml
	}
	err = fs.WalkDir(app, "app", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(name, "app/")], err = app.ReadFile(name)
		}
		return err
	})
	return files, err
}

// Package writes the app as the .tar.gz that Splunk installs, with the same bytes each time.
func Package(w io.Writer) error {
	files, err := Files()
	if err != nil {
		return err
	}
	headers := map[string]*tar.Header{}
	for name, data := range files {
		name = path.Join(appID, name)
		headers[name] = &tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			headers[dir] = &tar.Header{Name: dir + "/", Mode: 0o755, Typeflag: tar.TypeDir}
		}
	}
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		headers[name].ModTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		if err := archive.WriteHeader(headers[name]); err != nil {
			return err
		}
		if _, err := archive.Write(files[strings.TrimPrefix(name, appID+"/")]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
