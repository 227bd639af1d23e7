package delivery

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"mcptap/internal/must"
	"mcptap/internal/secret"
	"mcptap/internal/traffic"
	"mcptap/sinks/outputs"
	"mcptap/sinks/sinktest"
	"mcptap/test/services"
)

// oauthFleet is a broker that takes tokens, each of which lasts a few seconds.
type oauthFleet struct {
	issuer          *services.Issuer
	broker          *services.Kafka
	address, binary string
}

func TestKafkaWithOAuth(t *testing.T) {
	f := &oauthFleet{issuer: services.StartIssuer(t, 4*time.Second), binary: services.Binary(t)}
	f.broker, f.address = services.StartKafkaWithOAuth(t, f.issuer)
	t.Run("a token file", f.testTokenFile)
	t.Run("a sink outlasts its token", f.testRenewal)
	t.Run("a tap, a judge and a reviewer", f.testJudge)
}

func (f *oauthFleet) sink(topic string) outputs.Config {
	cfg := outputs.DefaultConfig()
	cfg.Kafka.Brokers = []string{f.address}
	cfg.Kafka.Topic = topic
	cfg.Kafka.SASL = "oauthbearer"
	return cfg
}

// expectNoSecret knows a token by the start that every JWT has.
func expectNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, services.ClientSecret) || strings.Contains(text, "eyJ") {
		t.Errorf("a secret is in: %s", text)
	}
}

func (f *oauthFleet) testTokenFile(t *testing.T) {
	cfg := f.sink("projected")
	cfg.Kafka.OAuth.TokenFile = filepath.Join(t.TempDir(), "token")
	project := func(audience string) {
		next := cfg.Kafka.OAuth.TokenFile + ".next"
		must.Succeed(t, os.WriteFile(next, []byte(f.issuer.Token("pod", audience, time.Hour)), 0o600))
		must.Succeed(t, os.Rename(next, cfg.Kafka.OAuth.TokenFile))
	}
	project("elsewhere")
	d := open(t, cfg, outputs.Options{StateDir: t.TempDir()})
	d.Append(sinktest.Finding(1))
	sinktest.Eventually(t, "the token is refused", func() bool { return strings.Contains(d.Stats().Sinks[0].LastError, "audience") })
	expectNoSecret(t, d.Stats().Sinks[0].LastError)
	project("kafka")
	sinktest.Eventually(t, "the event is acknowledged", func() bool { return d.Acknowledged() == 1 })
	must.Succeed(t, d.Close(t.Context()))
}

func (f *oauthFleet) testRenewal(t *testing.T) {
	cfg := f.sink("renewed")
	oauth := &cfg.Kafka.OAuth
	oauth.TokenURL = secret.URL(f.issuer.TokenURL)
	oauth.ClientID = "tap"
	oauth.ClientSecret = services.ClientSecret
	oauth.Scopes = []string{"kafka"}
	oauth.Extensions = []string{"logicalCluster=lkc-1", "identityPoolId=pool-1"}
	d := open(t, cfg, outputs.Options{StateDir: t.TempDir()})
	sent := 0
	sinktest.Eventually(t, "a second token is needed", func() bool {
		d.Append(sinktest.Finding(sent))
		sent++
		return f.issuer.Issued.Load() > 1
	})
	sinktest.Eventually(t, "all are acknowledged", func() bool { return d.Acknowledged() == uint64(sent) })
	must.Succeed(t, d.Close(t.Context()))
	if got := len(f.broker.Messages("renewed")); got < sent {
		t.Errorf("%d of %d events arrived", got, sent)
	}
}

func (f *oauthFleet) command(t *testing.T, user string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), f.binary, append(args, "--kafka-brokers", f.address, "--kafka-compression", "gzip", "--kafka-sasl", "oauthbearer",
		"--kafka-oauth-token-url", f.issuer.TokenURL, "--kafka-oauth-client-id", user, "--kafka-oauth-scopes", "kafka")...)
	cmd.Env = append(os.Environ(), "MCPTAP_KAFKA_OAUTH_CLIENT_SECRET="+services.ClientSecret)
	return cmd
}

func (f *oauthFleet) run(t *testing.T, stdin io.Reader, user string, args ...string) string {
	t.Helper()
	cmd := f.command(t, user, args...)
	cmd.Stdin = stdin
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("mcptap %s: %v\n%s", args[0], err, out)
	}
	expectNoSecret(t, string(out))
	return string(out)
}

// readiness returns the body of a probe, or nothing while nobody listens.
func readiness(address string) string {
	res, err := http.Get("http://" + address + "/readyz")
	if err != nil {
		return ""
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return string(body)
}

func (f *oauthFleet) testJudge(t *testing.T) {
	const topic = "mcptap.baseline"
	f.broker.Allow("judge", topic, kafka.ACLOperationTypeCreate, kafka.ACLOperationTypeRead, kafka.ACLOperationTypeDescribeConfigs)
	f.broker.Allow("reviewer", topic, kafka.ACLOperationTypeRead, kafka.ACLOperationTypeDescribeConfigs)
	admin := sinktest.FreeAddress(t)
	var log bytes.Buffer
	judge := f.command(t, "judge", "judge", "--state", t.TempDir(), "--admin-listen", admin, "--kafka-findings-topic", "findings")
	judge.Stderr = &log
	must.Succeed(t, judge.Start())
	t.Cleanup(func() {
		_ = judge.Wait()
		expectNoSecret(t, log.String())
		if t.Failed() || !strings.Contains(log.String(), "not ready") {
			t.Errorf("the judge's log:\n%s", &log)
		}
	})
	sinktest.Eventually(t, "the probe blames the topic", func() bool { return strings.Contains(readiness(admin), "Topic Authorization Failed") })
	f.broker.Allow("judge", topic, kafka.ACLOperationTypeWrite)
	sinktest.Eventually(t, "the judge is ready", func() bool { return readiness(admin) == "ok\n" })

	var capture bytes.Buffer
	must.Succeed(t, traffic.WritePcap(&capture, traffic.Record(time.Now().Add(-24*time.Hour), func(n *traffic.Network) { traffic.Story(n, "notes.example") })))
	f.run(t, &capture, "tap", "read", "-")
	holds := func(topic, text string) bool {
		return slices.ContainsFunc(f.broker.Messages(topic), func(m kafka.Message) bool { return bytes.Contains(m.Value, []byte(text)) })
	}
	sinktest.Eventually(t, "the judge has paged and published", func() bool { return holds(topic, `"finding"`) && holds("findings", `"route":"page"`) })
	if queue := f.run(t, nil, "reviewer", "baseline", "list"); !strings.Contains(queue, "notes.example") {
		t.Errorf("the queue is:\n%s", queue)
	}
}
