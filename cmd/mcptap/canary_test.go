//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mcptap/internal/must"
	"mcptap/internal/traffic"
)

// scenario is one way for every peer to fail, and one way to give the credentials.
type scenario struct {
	fail failure
	// transient failures come only once, since a command would wait half a minute for them to pass.
	transient bool
	// files gives each token and password in a file.
	files bool
	// oauth signs in to Kafka with a token, and not with a password.
	oauth bool
	// without lists the settings to leave out, so that those which they outrank are sent.
	without []string
}

func scenarios() map[string]scenario {
	direct := []string{"hec-proxy", "elastic-proxy"}
	return map[string]scenario{
		"denied":      {fail: denyRequest, files: true, oauth: true, without: append(direct, "elastic-api-key")},
		"refused":     {fail: refuseListings, without: direct},
		"not found":   {fail: answerNotFound, oauth: true, without: []string{"hec-token", "elastic-api-key", "elastic-username", "elastic-password"}},
		"redirected":  {fail: redirectRequest, files: true},
		"status line": {fail: breakStatusLine, transient: true, without: direct},
		"trailer":     {fail: breakTrailer, transient: true},
		"talks on":    {fail: talkAfterReply, without: []string{"elastic-api-key"}},
	}
}

// invocation is one way to run a command.
type invocation struct {
	args    []string
	without []string
	// drive gives a running command its traffic.
	drive func(*canaryRun)
	// serves marks a command that has an admin listener and runs until it is stopped.
	serves bool
	// relays marks a command whose standard output is its server's.
	relays  bool
	mayFail bool
}

// invocations must name every command. One that has no way to meet a secret may have an empty list, with the reason.
func (rig *canaryRig) invocations() map[string][]invocation {
	// A Splunk that fails keeps a tap from judging, so each tap also runs without one.
	unfollowed := []string{"splunk-url"}
	// With brokers the baseline is the topic, which fails, so a review runs without them.
	local := func(args ...string) invocation { return invocation{args: args, without: []string{"kafka-brokers"}} }
	failing := func(args ...string) invocation { return invocation{args: args, mayFail: true} }
	wrap := func(command ...string) []string { return append([]string{"--server-name", "notes"}, command...) }
	server := wrap("--", "sh", "-c", stdioServer, rig.plant("a server's argument"))
	for _, exchange := range rig.rpcs {
		server = append(server, exchange.answer)
	}
	slip := rig.plant("a mistyped command")
	return map[string][]invocation{
		"demo": {failing(), {without: unfollowed, mayFail: true}},
		"read": {failing(rig.capture), {args: []string{rig.capture}, without: unfollowed, mayFail: true}},
		"run":  {{serves: true, mayFail: true}, {without: unfollowed, serves: true, drive: (*canaryRun).driveMirror}},
		"proxy": {
			{without: unfollowed, serves: true, drive: (*canaryRun).driveProxy},
			{args: []string{"--enforce"}, without: unfollowed, serves: true, drive: (*canaryRun).driveProxy},
			failing("https://mcp.example/?key=" + slip),
			failing("--upstream https://mcp.example/" + slip),
			failing("--hec-token-file", slip),
		},
		"wrap": {
			{args: server, relays: true},
			failing(wrap("--" + senderFlag)...),
			{args: server, without: unfollowed, relays: true, drive: (*canaryRun).driveStdio},
			failing(wrap("--", "API_KEY="+slip, "node")...),
			failing(wrap("--", "npx server --token "+slip)...),
			failing(wrap("-t"+slip, "node")...),
			failing(wrap("---token="+slip, "node")...),
		},
		"judge":            {failing()},
		"config check":     {{}},
		"baseline list":    {local("--all"), local("--json"), failing()},
		"baseline diff":    {local()},
		"baseline approve": {local(rig.change, "--by", "test", "--reason", "read")},
		"baseline reject":  {local(rig.change, "--by", "test", "--reason", "read")},
		"baseline history": {local()},
		"baseline report":  {local("-o", "report.html")},
		"baseline export":  {local(), local("--format", "cyclonedx"), local("--format", "csv")},
		"baseline import":  {local(rig.exported)},
		"baseline prune":   {local("--older-than", "1h")},
		"baseline push":    {failing(), {without: []string{"kafka-brokers"}, mayFail: true}},
		"baseline pull":    {failing(), {without: []string{"kafka-brokers"}, mayFail: true}},
		"spool list":       {{}, {args: []string{"--json"}}},
		"spool replay":     {failing()},
		"spool move":       {failing("hec"), failing(slip)},
		"spool drop":       {failing("hec"), failing(slip)},
		"splunk package":   {local()},
		"splunk check":     {failing()},
		"elastic setup":    {failing()},
		"elastic rules":    {local()},
	}
}

// canaryRig is what all the runs share.
type canaryRig struct {
	*canaries
	secrets secretSettings
	rpcs    []rpc
	binary  string
	brokers string
	capture string
	// state has read the capture, change is the one in its queue, and exported is its baseline file.
	state, change, exported string
	// searched holds the name of each place that had something in it.
	searched sync.Map
}

func newCanaryRig(t *testing.T) *canaryRig {
	dir := t.TempDir()
	rig := &canaryRig{
		canaries: &canaries{places: map[string]string{}},
		secrets:  findSecretSettings(t),
		binary:   filepath.Join(dir, "mcptap"),
		capture:  filepath.Join(dir, "capture.pcap"),
		state:    filepath.Join(dir, "state"),
		exported: filepath.Join(dir, "baseline.json"),
	}
	rig.rpcs = rig.session()
	// Only a process of its own shows what libraries write to standard error.
	if out, err := exec.Command("go", "build", "-pgo=off", "-buildvcs=false", "-o", rig.binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	cluster := must.Get(kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "tap", "another")))
	t.Cleanup(cluster.Close)
	offerOAuth(cluster)
	rig.brokers = cluster.ListenAddrs()[0]

	var pcap bytes.Buffer
	must.Succeed(t, traffic.WritePcap(&pcap, rig.packets()))
	must.Succeed(t, os.WriteFile(rig.capture, pcap.Bytes(), 0o600))
	mcptap(t, 0, "read", rig.capture, "--state", rig.state)
	mcptap(t, 0, "baseline", "export", "--state", rig.state, "-o", rig.exported)
	queue, _ := mcptap(t, 0, "baseline", "list", "--json", "--state", rig.state)
	var changes []struct {
		ID string `json:"change_id"`
	}
	must.Succeed(t, json.Unmarshal([]byte(queue), &changes))
	rig.change = changes[0].ID
	return rig
}

// offerOAuth lets a client get as far as asking for its token.
func offerOAuth(cluster *kfake.Cluster) {
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return request.ResponseKind(), nil, request.(*kmsg.SASLHandshakeRequest).Mechanism == "OAUTHBEARER"
	})
}

// everyCommand returns the invocations of each command in the tree, by its path.
func (rig *canaryRig) everyCommand(t *testing.T) map[string][]invocation {
	listed := rig.invocations()
	all := map[string][]invocation{}
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		path := strings.Join(strings.Fields(cmd.CommandPath())[1:], " ")
		calls, ok := listed[path]
		if cmd.HasSubCommands() {
			calls = append(calls, invocation{args: []string{"wrap -- npx --token " + rig.plant("a mistyped command")}, mayFail: true})
		} else if !ok {
			t.Errorf("add %q to invocations", path)
		}
		all[path] = calls
		for _, member := range cmd.Commands() {
			walk(member)
		}
	}
	walk(newApp(nil, nil, nil).rootCommand())
	return all
}

func (rig *canaryRig) check(t *testing.T, s scenario, path string, call invocation) {
	run := rig.newRun(t, s, call.without)
	run.execute(slices.Concat(strings.Fields(path), call.args), call)
	for where, text := range run.findings() {
		rig.search(t, where, text)
		if text != "" {
			rig.searched.Store(where, true)
		}
	}
}

func TestNoCanaryGetsOut(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the binary, and runs that some hundred times")
	}
	t.Parallel()
	rig := newCanaryRig(t)
	commands := rig.everyCommand(t)
	for name, s := range scenarios() {
		// Most of a run is a wait for its sinks, so the runs go side by side.
		var runs sync.WaitGroup
		for path, calls := range commands {
			for i, call := range calls {
				runs.Go(func() {
					t.Run(fmt.Sprintf("%s/%s/%d", name, path, i), func(t *testing.T) { rig.check(t, s, path, call) })
				})
			}
		}
		runs.Wait()
	}
	t.Run("every place was searched", rig.checkSearched)
}

func (rig *canaryRig) checkSearched(t *testing.T) {
	places := []string{
		"stdout", "stderr", "events.jsonl", "metrics", "report.html", "environment",
		"state/wrap.log", "state/dead-letter-hec.jsonl", "state/dead-letter-elastic.jsonl", "the decompressed spool",
	}
	for _, key := range rig.secrets.urls {
		places = append(places, "requests to "+key)
	}
	for _, where := range places {
		if _, ok := rig.searched.Load(where); !ok {
			t.Errorf("no run put anything in %s, so the search there shows nothing", where)
		}
	}
}
