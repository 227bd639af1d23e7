//go:build linux

package deploy_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"mcptap/internal/must"
	"mcptap/test/services"
)

// useInstalled runs the demo and a live capture, each behind a prefix that makes it an unprivileged user's.
func useInstalled(h *host, prefix ...string) {
	demo := h.run(slices.Concat([]string{"env", "-C", "/"}, prefix, []string{"demo"})...)
	expect(h.t, "demo", demo, map[string]int{"drift version_drift review": 1, "drift silent_drift page": 1})

	dir := openDir(h.t)
	tap := h.start(nil, append(prefix, "run", "--interface", "lo", "--state", dir, "--output", dir+"/events")...)
	h.await("http://127.0.0.1:9627/readyz", http.StatusOK, "ok")
	h.serve("127.0.0.1:8080", notes(oldSearch))
	h.visit("127.0.0.1:8080", 1)
	tap.stop()
	expect(h.t, "capture", read(h.t, dir+"/events"), map[string]int{"toolslist new_server review": 2})
}

func TestDeb(t *testing.T) {
	debs, _ := filepath.Glob("../../dist/mcptap_*_" + runtime.GOARCH + ".deb")
	if len(debs) == 0 {
		services.Missing(t, "no deb in dist; run .ci/steps/80-deploy")
	}
	// The package goes into layers over the system's directories, which only this host's thread sees.
	h, layers := newHost(t), t.TempDir()
	h.privateMounts()
	h.run("mount", "-t", "tmpfs", "none", "/run")
	for _, dir := range []string{"/etc", "/usr", "/var/lib", "/var/log"} {
		upper, work := filepath.Join(layers, dir, "upper"), filepath.Join(layers, dir, "work")
		h.run("mkdir", "-p", upper, work)
		h.run("mount", "-t", "overlay", "none", dir, "-o", "lowerdir="+dir+",upperdir="+upper+",workdir="+work)
	}
	h.run("dpkg", "--install", debs[0])

	if version := h.run("/usr/bin/mcptap", "--version"); !regexp.MustCompile(`version \d+\.\d+\.\d+`).MatchString(version) {
		t.Errorf("--version says %q", version)
	}
	if built := h.run("go", "version", "/usr/bin/mcptap"); !strings.Contains(built, "go1.27.3") {
		t.Errorf("the wrong toolchain: %s", built)
	}
	h.run("/usr/bin/mcptap", "config", "check", "--config", "/etc/mcptap/mcptap.yaml")
	h.run("tar", "-tzf", "/usr/share/mcptap/mcptap-splunk-app.tgz", "mcptap/default/app.conf")
	h.run("bash", "-n", "/usr/share/bash-completion/completions/mcptap")
	const unit = "/usr/lib/systemd/system/mcptap.service"
	// It passes over a misspelt key with no more than a message.
	if complaints := h.run("sh", "-c", "systemd-analyze verify "+unit+" 2>&1"); strings.Contains(complaints, "mcptap") {
		t.Error(complaints)
	}
	h.run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)

	// These are the user and the capabilities of the unit.
	useInstalled(h, "setpriv", "--reuid=mcptap", "--regid=mcptap", "--clear-groups", "--no-new-privs",
		"--bounding-set=-all,+net_raw", "--inh-caps=+net_raw", "--ambient-caps=+net_raw", "/usr/bin/mcptap")
	h.run("dpkg", "--purge", "mcptap")
}

func TestGoInstall(t *testing.T) {
	h, clone, bin := newHost(t), t.TempDir(), openDir(t)
	root, err := filepath.Abs("../..")
	must.Succeed(t, err)
	h.run("git", "clone", "--quiet", "--depth=1", "file://"+root, clone)
	install := exec.Command("go", "install", "./cmd/mcptap")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	_, err = output(install)
	must.Succeed(t, err)
	must.Succeed(t, os.RemoveAll(clone))
	h.run("setcap", "cap_net_raw+ep", bin+"/mcptap")
	useInstalled(h, append(unprivileged(",+net_raw"), bin+"/mcptap")...)
}
