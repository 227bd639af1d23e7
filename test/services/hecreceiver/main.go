// Command hecreceiver hosts OpenTelemetry's HEC receiver, with acknowledgements, and prints each event as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/ackextension"
	"github.com/open-telemetry/opentelemetry-collector-contrib/receiver/splunkhecreceiver"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/extension/extensiontest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/receiver/receivertest"
)

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: hecreceiver ADDRESS")
	}
	if err := start(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
	select {}
}

func start(ctx context.Context, address string) error {
	acks := ackextension.NewFactory()
	extension, err := acks.Create(ctx, extensiontest.NewNopSettings(acks.Type()), acks.CreateDefaultConfig())
	if err != nil {
		return err
	}
	factory := splunkhecreceiver.NewFactory()
	cfg := factory.CreateDefaultConfig()
	settings := map[string]any{"endpoint": address, "ack": map[string]any{"extension": acks.Type().String()}}
	if err := confmap.NewFromStringMap(settings).Unmarshal(cfg); err != nil {
		return err
	}
	var mu sync.Mutex
	printer, err := consumer.NewLogs(func(_ context.Context, logs plog.Logs) error {
		mu.Lock()
		defer mu.Unlock()
		return printLogs(logs)
	})
	if err != nil {
		return err
	}
	receiver, err := factory.CreateLogs(ctx, receivertest.NewNopSettings(factory.Type()), cfg, printer)
	if err != nil {
		return err
	}
	return receiver.Start(ctx, host{component.NewID(acks.Type()): extension})
}

func printLogs(logs plog.Logs) error {
	out := json.NewEncoder(os.Stdout)
	for _, resource := range logs.ResourceLogs().All() {
		for _, scope := range resource.ScopeLogs().All() {
			for _, record := range scope.LogRecords().All() {
				line := resource.Resource().Attributes().AsRaw()
				line["time"], line["event"] = record.Timestamp().AsTime(), record.Body().AsRaw()
				if err := out.Encode(line); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
