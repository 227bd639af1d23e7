//go:build linux

package mirror_test

import (
	"errors"
	"os"
	"slices"
	"testing"

	"mcptap/test/services"
)

// TestASpanPortReachesHECAndKafka runs the tap and the services in the tests' own namespace, which has no route to the peers.
func TestASpanPortReachesHECAndKafka(t *testing.T) {
	hec, kafka := services.StartHEC(t), services.StartKafka(t)
	server, client := pair(t)
	tap := newTap(t, "--interface", "span0", "--hec-url", hec.URL, "--kafka-brokers", kafka.Addr)
	tap.Env = append(os.Environ(), "MCPTAP_HEC_TOKEN=any")
	// With no IPv6 address the kernel sends nothing of its own.
	err := sh("ip link add span0 type veth peer name span0 netns %d; ip link set span0 addrgenmode none; ip link set span0 up", server.ID)
	if err = errors.Join(err, tap.Start()); err != nil {
		t.Fatal(err)
	}
	server.sh("ip link set span0 up")
	server.awaitLink("span0")
	server.mirrorTo("span0")
	tap.await(tap.stderr, "capturing", 1)
	want := slices.Concat(client.list(serverAddress), client.list(serverAddress))
	tap.stop()

	var atHEC, atKafka [][]byte
	for _, e := range hec.Events() {
		atHEC = append(atHEC, e.Event.AppendFlat(nil))
	}
	for _, message := range kafka.Messages("mcptap") {
		atKafka = append(atKafka, message.Value)
	}
	expect(t, atHEC, want)
	expect(t, atKafka, want)
	if err := sh(`ip -json -stats link show span0 | grep '"tx":{"bytes":0,'`); err != nil {
		t.Errorf("something was sent on the tapped interface: %v", err)
	}
}
