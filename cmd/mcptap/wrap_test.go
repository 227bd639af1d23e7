package main

import (
	"strings"
	"testing"
)

func TestInlineCommandsTakeEveryCarrierOfTheBaseline(t *testing.T) {
	for _, command := range []string{"wrap", "proxy"} {
		help, _ := mcptap(t, 0, command, "--help")
		for _, flag := range []string{"--baseline", "--splunk-url", "--kafka-follow", "--kafka-baseline-topic"} {
			if !strings.Contains(help, flag+" ") {
				t.Errorf("%s lacks %s", command, flag)
			}
		}
	}
}
