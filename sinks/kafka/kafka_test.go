package kafka

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"mcptap/sinks"
	"mcptap/sinks/sinktest"
)

func sendOne(t *testing.T, cfg Config) error {
	t.Helper()
	s, err := New(cfg, sinks.Flat)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	return sinktest.First(s.Send(t.Context(), sinktest.Flat(sinktest.Event(1))))
}

func TestTLSAndSASL(t *testing.T) {
	server, cert, key := sinktest.MutualTLS(t)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		cfg := DefaultConfig()
		cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, cfg.Topic), kfake.TLS(server),
			kfake.EnableSASL(), kfake.Superuser(mechanism, "tap", "right"))
		t.Cleanup(cluster.Close)
		cfg.Brokers, cfg.CAFile, cfg.CertFile, cfg.KeyFile = cluster.ListenAddrs(), cert, cert, key
		cfg.SASL, cfg.Username, cfg.Password = mechanism, "tap", "right"
		if err := sendOne(t, cfg); err != nil || cluster.PartitionInfo(cfg.Topic, 0).HighWatermark != 1 {
			t.Errorf("%s: %v", mechanism, err)
		}
		for fix, spoil := range map[string]func(*Config){
			"the password":     func(c *Config) { c.Password = "wrong" },
			"--kafka-ca-file":  func(c *Config) { c.CAFile = "" },
			"--kafka-tls":      func(c *Config) { c.CAFile, c.CertFile, c.KeyFile = "", "", "" },
			"create the topic": func(c *Config) { c.Topic = "absent" },
		} {
			spoilt := cfg
			spoil(&spoilt)
			if err := sendOne(t, spoilt); !errors.Is(err, sinks.ErrConfig) || !strings.Contains(err.Error(), fix) {
				t.Errorf("%s: want a fault that names %s, got %v", mechanism, fix, err)
			}
		}
	}
}

func TestNoBroker(t *testing.T) {
	cfg := DefaultConfig()
	cfg.Brokers = []string{sinktest.FreeAddress(t)}
	if err := sendOne(t, cfg); !errors.Is(err, sinks.ErrUnreachable) {
		t.Errorf("Send returned %v", err)
	}
}
