//go:build linux

package deploy_test

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcptap/internal/must"
	"mcptap/internal/spltest"
	"mcptap/splunk"
	"mcptap/test/services"
)

const (
	oldSearch = "Search the notes."
	newSearch = "Search the notes, newest first."
)

var metricName = regexp.MustCompile(`\bmcptap_[a-z_]+`)

const nginxConfig = `daemon off; master_process off; pid %[1]s/pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	upstream notes { server %[2]s:8080; server %[3]s:8080; }
	server {
		listen %[4]s;
		location / { proxy_pass http://notes; proxy_http_version 1.1; }
		location /up { return 200 up; }
	}
}`

// balance starts nginx, which sends requests to two replicas in turn.
func (h *host) balance(address, first, second string) {
	dir := h.t.TempDir()
	write(h.t, dir+"/nginx.conf", fmt.Sprintf(nginxConfig, dir, first, second, address))
	h.start(nil, services.Tool(h.t, "nginx/usr/sbin/nginx"), "-e", "stderr", "-c", dir+"/nginx.conf")
	h.await("http://"+address+"/up", http.StatusOK, "up")
}

// alerts returns the route and name of each alert that the Splunk app raises when the events arrive.
func alerts(t *testing.T, siem *spltest.Splunk, events ...string) (all string) {
	t.Helper()
	must.Succeed(t, siem.Index(siem.Now, []byte(strings.Join(events, ""))))
	raised, err := siem.Advance(15 * time.Minute)
	must.Succeed(t, err)
	for _, alert := range raised {
		all += alert.Row.Get("route") + ": " + alert.Name + "\n"
	}
	return all
}

func TestRollingDeployIsReviewedAndTheSameChangeAlonePages(t *testing.T) {
	node, binary := newHost(t), imageBinary(t)
	files, err := splunk.Files()
	must.Succeed(t, err)
	approved, pods := read(t, "../../deploy/kubernetes/baseline.json"), 0
	replica := func(tag, search string) *pod {
		pods++
		h, ip := node.attach(pods)
		p := newSidecar(h, ip, binary, tag)
		p.setBaseline(approved)
		p.boot()
		p.serve(":8080", notes(search))
		return p
	}

	first := replica("1.4.0", oldSearch)
	node.visit(first.ip+":8080", 1)
	firstSight, state := first.events(), first.volumes["mcptap-state"]
	expect(t, "first sight", firstSight, map[string]int{"toolslist new_server review": 2})
	node.run(binary, "baseline", "approve", "--state", state, "--all", "--server", "notes", "--by", "test", "--reason", "first release")
	approved = node.run(binary, "baseline", "export", "--state", state)
	informedSplunk := func() *spltest.Splunk {
		siem, err := spltest.Load(files)
		must.Succeed(t, err)
		siem.Now = time.Now()
		alerts(t, siem, firstSight)
		_, err = siem.Search("| `mcptap_open` | `mcptap_approve`")
		must.Succeed(t, err)
		return siem
	}

	// Each session is served by both replicas, and so sees the tool change back and forth.
	roll := func(address, tag string) (old, changed string) {
		replicas := []*pod{replica("1.4.0", oldSearch), replica(tag, newSearch)}
		node.balance(address, replicas[0].ip, replicas[1].ip)
		for range 3 {
			node.visit(address, 4)
		}
		return replicas[0].events(), replicas[1].events()
	}

	old, changed := roll("127.0.0.1:8001", "1.5.0")
	expect(t, "old replica", old, map[string]int{"toolslist unchanged none": 12, "drift": 0, "route page": 0})
	expect(t, "new replica", changed, map[string]int{"toolslist version_drift review": 6, "drift version_drift review": 1, "route page": 0})
	if got := alerts(t, informedSplunk(), old, changed); strings.Count(got, "review: MCP - Version-correlated drift") != 1 || strings.Contains(got, "page:") {
		t.Errorf("Splunk raised %q for a deploy, want one review and no page", got)
	}

	old, changed = roll("127.0.0.1:8002", "1.4.0")
	expect(t, "changed replica", changed, map[string]int{"drift silent_drift page": 1})
	if got := alerts(t, informedSplunk(), old, changed); !strings.Contains(got, "page: MCP - Paging drift") {
		t.Errorf("Splunk raised %q for a change with no deploy, want a page", got)
	}
}

func TestNoFaultStopsTheSidecar(t *testing.T) {
	binary := imageBinary(t)
	for name, c := range map[string]struct {
		spoil, mend func(*pod)
		says        string
		// unready is the reason, for a tap that runs all the same.
		unready string
	}{
		"capability withheld": {spoil: func(p *pod) { p.capabilities = "" }, says: "needs CAP_NET_RAW"},
		"interface missing": {
			spoil: func(p *pod) { p.args = append(p.args, "--interface=late0") },
			mend:  func(p *pod) { p.run("ip", "link", "add", "late0", "up", "type", "veth") },
			says:  "no such interface",
		},
		"state unwritable": {
			spoil:   func(p *pod) { must.Succeed(p.t, os.Chmod(p.volumes["mcptap-state"], 0o555)) },
			mend:    func(p *pod) { must.Succeed(p.t, os.Chmod(p.volumes["mcptap-state"], 0o777)) },
			says:    "state",
			unready: "cannot be read",
		},
		"baseline missing": {
			spoil:   func(p *pod) { must.Succeed(p.t, os.Rename(p.baselinePath(), p.baselinePath()+".away")) },
			mend:    func(p *pod) { must.Succeed(p.t, os.Rename(p.baselinePath()+".away", p.baselinePath())) },
			says:    "read the baseline",
			unready: "cannot be read",
		},
		"token missing, then the sink dead": {
			spoil: func(p *pod) { p.env = append(p.env, "MCPTAP_HEC_URL=http://127.0.0.1:8088") },
			mend:  func(p *pod) { write(p.t, p.volumes["mcptap-hec"]+"/token", "token") },
			says:  "hec-token",
		},
		"configuration bad": {
			spoil: func(p *pod) {
				p.env = append(p.env, "MCPTAP_CONFIG="+p.volumes["out"]+"/config")
				write(p.t, p.volumes["out"]+"/config", "log-levle: warn")
			},
			mend: func(p *pod) { write(p.t, p.volumes["out"]+"/config", "") },
			says: "log-levle",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newSidecar(newHost(t), "127.0.0.1", binary, "1.4.0")
			c.spoil(p)
			p.boot()
			p.tap.awaitLog(c.says)
			must.Succeed(t, p.tap.Process.Signal(syscall.SIGHUP))
			p.await(p.admin("/readyz"), http.StatusServiceUnavailable, cmp.Or(c.unready, "not running"))
			p.await(p.admin("/metrics"), http.StatusOK, "\nmcptap_ready 0")
			if c.mend == nil {
				p.tap.stop()
				return
			}
			c.mend(p)
			p.await(p.admin("/readyz"), http.StatusOK, "ok")
		})
	}
}

func TestAPersonIsToldTheFix(t *testing.T) {
	h, binary := newHost(t), imageBinary(t)
	for _, c := range []struct{ capabilities, device, says string }{
		{"", "lo", "sudo setcap cap_net_raw+ep " + binary},
		{",+net_raw", "eth7", "no such interface: choose from any, lo"},
	} {
		p := h.start(nil, append(unprivileged(c.capabilities), binary, "run", "--interface", c.device, "--state", openDir(t))...)
		if <-p.exited; p.ProcessState.ExitCode() != 1 || !strings.Contains(p.log(), c.says) {
			t.Errorf("%v, want status 1 and %q", p.ProcessState, c.says)
		}
	}
}

// The proxy stands for a mesh's, and the tap sees each message on its way in and on its way to the server.
func TestRunningSidecar(t *testing.T) {
	node := newHost(t)
	h, ip := node.attach(1)
	p := newSidecar(h, ip, imageBinary(t), "1.4.0")
	config := p.volumes["out"] + "/config"
	write(t, config, "")
	p.env = append(p.env, "MCPTAP_CONFIG="+config)
	p.boot()
	p.serve("127.0.0.1:8080", notes(oldSearch))
	p.balance(ip+":8080", "127.0.0.1", "127.0.0.1")
	node.visit(ip+":8080", 1)
	node.await(p.admin("/metrics"), http.StatusOK, `mcptap_events_total{type="tool_call"} 1`)

	_, page := node.get(p.admin("/metrics"))
	lint := exec.Command(services.Tool(t, "prometheus/usr/bin/promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(page)
	_, err := output(lint)
	must.Succeed(t, err)
	for _, name := range metricName.FindAllString(read(t, "../../deploy/prometheus/rules.yaml"), -1) {
		if !strings.Contains(page, "\n"+name) && !strings.HasPrefix(name, "mcptap_judge_") {
			t.Errorf("the rules use %s, which is not exported", name)
		}
	}
	manual := read(t, "../../docs/operations.md")
	for _, name := range slices.Compact(metricName.FindAllString(page, -1)) {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/operations.md lacks %s", name)
		}
	}

	reload := func(text, says string) {
		write(t, config, text)
		must.Succeed(t, p.tap.Process.Signal(syscall.SIGHUP))
		p.tap.awaitLog(says)
	}
	reload("max-depth: 99\nservers: [{match: notes, owner: platform}]", `"settings":["max-depth"]`)
	reload("servers: [{match: notes, onwer: nobody}]", "the old one stays in force")
	node.await(p.admin("/metrics"), http.StatusOK, "\nmcptap_config_last_reload_successful 0")
	node.visit(ip+":8080", 1)

	events := p.events()
	expect(t, "two sessions", events, map[string]int{"toolslist": 4, "tool_call": 2, "heartbeat": 2, "blind_spot": 0})
	if !strings.Contains(events, `"owner":"platform"`) {
		t.Errorf("the reloaded rule is not in force:\n%s", events)
	}
}
