//go:build unix

package main

import (
	"bufio"
	"database/sql"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"mcptap/internal/detach/detachtest"
	"mcptap/internal/must"
	"mcptap/internal/traffic"
	"mcptap/sinks/sinktest"
)

// canaryRun is one process, with sinks and a directory of its own.
type canaryRun struct {
	*canaryRig
	t *testing.T
	// dir is the working directory, and holds the state and all that the process writes.
	dir      string
	settings map[string]string
	servers  map[string]*echoServer
	process  *os.Process
	stdin    io.WriteCloser
}

func (rig *canaryRig) newRun(t *testing.T, s scenario, without []string) *canaryRun {
	r := &canaryRun{canaryRig: rig, t: t, dir: t.TempDir(), servers: map[string]*echoServer{}}
	must.Succeed(t, os.CopyFS(filepath.Join(r.dir, "state"), os.DirFS(rig.state)))
	r.settings = map[string]string{
		"state": "state", "output": "events.jsonl", "log-level": "debug", "hec-tokne": rig.plant("a misspelt variable"),
		"kafka-brokers": rig.brokers, "kafka-sasl": "plain", "kafka-username": "tap", "elastic-username": "tap",
	}
	for _, key := range rig.secrets.urls {
		r.servers[key] = newEchoServer(t, s, rig.rpcs)
		r.settings[key] = rig.plantURL(key, r.servers[key].Listener.Addr().String())
	}
	for _, key := range rig.secrets.texts {
		r.settings[key] = rig.password(key)
		if s.files {
			r.settings[key+"-file"] = rig.plantFile(t, key)
		}
	}
	unused := []string{"kafka-oauth-token-url", "kafka-oauth-client-secret"}
	if s.oauth {
		r.settings["kafka-sasl"] = "oauthbearer"
		r.settings["kafka-oauth-client-id"] = "tap"
		unused = []string{"kafka-username", "kafka-password"}
	}
	for _, key := range slices.Concat(s.without, without, unused) {
		delete(r.settings, key)
		delete(r.settings, key+"-file")
	}
	return r
}

// execute runs the command to its end.
func (r *canaryRun) execute(args []string, call invocation) {
	if call.serves {
		for _, key := range []string{"admin-listen", "listen", "vxlan-listen"} {
			r.settings[key] = sinktest.FreeAddress(r.t)
		}
	}
	cmd := exec.CommandContext(r.t.Context(), r.binary, args...)
	cmd.Dir = r.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.dir, "SERVER_KEY=" + serverKey}
	for key, value := range r.settings {
		cmd.Env = append(cmd.Env, "MCPTAP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))+"="+value)
	}
	cmd.Stderr = r.create("stderr")
	if !call.relays {
		cmd.Stdout = r.create("stdout")
	}
	r.stdin = must.Get(cmd.StdinPipe())
	defer detachtest.Follow(r.t, cmd)()
	must.Succeed(r.t, cmd.Start())
	r.process = cmd.Process
	if call.drive != nil {
		call.drive(r)
	}
	if call.serves {
		r.scrape()
		must.Succeed(r.t, r.process.Signal(syscall.SIGTERM))
	}
	r.stdin.Close()
	err := cmd.Wait()
	if err != nil && !call.mayFail {
		r.t.Errorf("%v: %s", err, r.read("stderr"))
	}
}

func (r *canaryRun) create(name string) *os.File {
	file := must.Get(os.Create(filepath.Join(r.dir, name)))
	r.t.Cleanup(func() { file.Close() })
	return file
}

// read returns nothing for a file that is not there yet.
func (r *canaryRun) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(data)
}

func (r *canaryRun) await(name, text string) {
	sinktest.Eventually(r.t, name+" has "+text, func() bool { return strings.Contains(r.read(name), text) })
}

// awaitFailures waits until the listings are judged and HEC has been tried again, so that its first fault is on record.
func (r *canaryRun) awaitFailures() {
	r.await("events.jsonl", `"toolslist"`)
	sinktest.Eventually(r.t, "HEC has had two requests", func() bool {
		direct, _ := r.servers["hec-url"].received()
		proxied, _ := r.servers["hec-proxy"].received()
		return direct+proxied > 1
	})
}

// scrape keeps what the admin listener says.
func (r *canaryRun) scrape() {
	for name, path := range map[string]string{"metrics": "/metrics", "readyz": "/readyz", "decision": "/v1/decision?server=notes&tool=read"} {
		sinktest.Eventually(r.t, path+" answers", func() bool {
			res, err := http.Get("http://" + r.settings["admin-listen"] + path)
			if err != nil {
				return false
			}
			defer res.Body.Close()
			must.Get(io.Copy(r.create(name), res.Body))
			return true
		})
	}
}

// packets returns the session as a mirror would show it.
func (rig *canaryRig) packets() []traffic.Packet {
	return traffic.Record(time.Now(), func(n *traffic.Network) {
		conn := n.Dial(netip.MustParseAddrPort("192.0.2.2:50000"), netip.MustParseAddrPort("192.0.2.1:80"))
		for _, exchange := range rig.rpcs {
			request := rig.post(rig.plant("the user in a Host")+"@notes.example", exchange.request)
			reply := httpReply(http.StatusOK, "Set-Cookie: id="+rig.plant("a reply's cookie")+"\r\n", exchange.answer)
			if exchange.answer == "" {
				reply = httpReply(http.StatusInternalServerError, "", request)
			}
			conn.ClientSends([]byte(request))
			conn.ServerSends([]byte(reply))
		}
		conn.Close()
	})
}

func (r *canaryRun) driveMirror() {
	r.await("stderr", "capturing")
	conn := must.Get(net.Dial("udp", r.settings["vxlan-listen"]))
	defer conn.Close()
	const vxlanHeader = "\x08\x00\x00\x00\x00\x00\x2a\x00"
	for _, packet := range r.packets() {
		must.Get(conn.Write(append([]byte(vxlanHeader), packet.Data...)))
	}
	r.awaitFailures()
	must.Succeed(r.t, r.process.Signal(syscall.SIGHUP))
	r.await("stderr", "reloaded")
}

func (r *canaryRun) driveProxy() {
	r.await("stderr", "proxying")
	for _, exchange := range r.rpcs {
		conn := must.Get(net.Dial("tcp", r.settings["listen"]))
		must.Get(io.WriteString(conn, r.post("localhost", exchange.request)))
		// The proxy breaks off a reply that its upstream broke off.
		if res, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
			_, _ = io.Copy(io.Discard, res.Body)
			res.Body.Close()
		}
		conn.Close()
	}
	r.awaitFailures()
}

// stdioServer writes down its environment, and answers each line with its next argument.
const stdioServer = `env >environment; for answer; do read -r _ && printf '%s\n' "$answer"; done; cat >/dev/null`

// serverKey is the server's own variable, which it must still get.
const serverKey = "for-the-server"

func (r *canaryRun) driveStdio() {
	for _, exchange := range r.rpcs {
		must.Get(io.WriteString(r.stdin, exchange.request+"\n"))
	}
	r.await("environment", serverKey)
	r.awaitFailures()
}

// findings returns all that the process wrote or sent to a sink, by the name of its place.
func (r *canaryRun) findings() map[string]string {
	found := map[string]string{}
	for key, server := range r.servers {
		count, bodies := server.received()
		switch {
		case count == 0:
		case key == "upstream", key == "kafka-oauth-token-url":
			// The upstream is meant to get the session, and the token endpoint the client's secret.
			found["requests to "+key] = "(not searched)"
		default:
			found["requests to "+key] = bodies + "\n"
		}
	}
	must.Succeed(r.t, fs.WalkDir(os.DirFS(r.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		found["the names of files"] += path + "\n"
		found[path] = r.read(path)
		if entry.Name() == "spool.db" {
			found["the decompressed spool"] += spooled(r.t, filepath.Join(r.dir, path))
		}
		return nil
	}))
	return found
}

func spooled(t *testing.T, path string) string {
	db := must.Get(sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)"))
	defer db.Close()
	decoder := must.Get(zstd.NewReader(nil))
	defer decoder.Close()
	rows := must.Get(db.Query("SELECT data FROM batches"))
	defer rows.Close()
	var events []byte
	for rows.Next() {
		var data []byte
		must.Succeed(t, rows.Scan(&data))
		events = must.Get(decoder.DecodeAll(data, events))
	}
	must.Succeed(t, rows.Err())
	return string(events)
}
