package kafka

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mcptap/internal/must"
)

// canary starts every secret of these tests.
const canary = "CANARY"

// startBroker returns a fake with a mechanism that kfake lacks. It echoes the first message of a client that admit refuses.
func startBroker(t *testing.T, cfg *Config, mechanism string, admit func(first []byte) bool, opts ...kfake.Opt) *kfake.Cluster {
	cluster := kfake.MustCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, cfg.Topic))...)
	t.Cleanup(cluster.Close)
	cfg.Brokers = cluster.ListenAddrs()
	cluster.ControlKey(int16(kmsg.SASLHandshake), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		res := r.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if r.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			res.ErrorCode = int16(kafkago.UnsupportedSASLMechanism)
		}
		return res, nil, true
	})
	cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		res := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if first := r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes; !admit(first) {
			res.ErrorCode = int16(kafkago.SASLAuthenticationFailed)
			res.ErrorMessage = new(echo(string(first)))
		}
		return res, nil, true
	})
	return cluster
}

// echo marks itself, so that it is found even where the text was encoded.
func echo(text string) string {
	return canary + " " + text + " " + base64.StdEncoding.EncodeToString([]byte(text))
}

// expectFault wants an error of a class, which says something and holds no secret.
func expectFault(t *testing.T, err, class error, says string) {
	t.Helper()
	if err == nil || class != nil && !errors.Is(err, class) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), canary) {
		t.Errorf("want %v, with %q and no secret; got %v", class, says, err)
	}
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestNoReplyOfABrokerIsQuoted(t *testing.T) {
	cfg := DefaultConfig()
	cfg.SASL = "oauthbearer"
	cfg.OAuth.TokenFile = writeFile(t, canary)
	cluster := startBroker(t, &cfg, "OAUTHBEARER", func([]byte) bool { return true })
	cluster.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		res := r.ResponseKind().(*kmsg.ProduceResponse)
		refusal := kmsg.ProduceResponseTopicPartition{ErrorCode: int16(kafkago.TopicAuthorizationFailed), ErrorMessage: new(echo(""))}
		res.Topics = []kmsg.ProduceResponseTopic{{Topic: cfg.Topic, Partitions: []kmsg.ProduceResponseTopicPartition{refusal}}}
		return res, nil, true
	})
	expectFault(t, sendOne(t, cfg), nil, "allow this user")
}
