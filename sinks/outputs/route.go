package outputs

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mcptap/emitter"
	"mcptap/internal/secret"
	"mcptap/sinks"
	"mcptap/sinks/elastic"
	"mcptap/sinks/file"
	"mcptap/sinks/hec"
	"mcptap/sinks/kafka"
	"mcptap/sinks/spool"
)

// badAddress stands for one that may hold a secret anywhere.
const badAddress = "(a bad address)"

// target is a sink that can name its place, with no secret in the name.
type target interface {
	sinks.Sink
	Target() string
}

// route makes a sink, and makes it again when one of the files changes.
type route struct {
	name string
	// identity is equal for sinks that may send each other's events. It leaves out the credentials, which rotate.
	// Spools hold its digest, so changing how it is made strands their backlogs.
	identity string
	// label names the place while the sink cannot be made, and index tells a person where in that place the events go.
	label, index string
	// apart are the environments that go to an index of their own, which the sink may refuse while it takes the others.
	apart []string
	files []string
	open  func() (target, error)
	// addresses is the number of attempts that it takes to try them all.
	addresses int
	// local is set for a sink that is seldom behind, and whose reader expects the events in order.
	local bool
	// unusable is set for a sink that need not open.
	unusable bool
	// firewalled is set for a sink that is reached over HTTP.
	firewalled bool
}

func (r *route) environments() []string { return append([]string{""}, r.apart...) }

func (r *route) queue(environment string) string {
	return spool.QueueName(r.name, environment, r.identity)
}

func (c Config) routes(opts Options) (routes []route) {
	if c.File.Path != "" {
		routes = append(routes, c.fileRoute(opts))
	}
	if len(c.HEC.URLs) > 0 {
		routes = append(routes, c.hecRoute())
	}
	if len(c.Kafka.Brokers) > 0 {
		routes = append(routes, c.kafkaRoute())
	}
	if c.Elastic.Enabled() {
		routes = append(routes, c.elasticRoute())
	}
	for i := range routes {
		routes[i].unusable = slices.Contains(c.Unusable, routes[i].name)
	}
	return routes
}

func (c Config) fileRoute(opts Options) route {
	if c.File.Path == "-" {
		return route{name: "stdout", identity: "standard output ", local: true, open: c.openStdout}
	}
	// If the directory is unknown, the path as given must do.
	path, _ := filepath.Abs(c.File.Path)
	return route{name: "file", identity: c.File.Path + " " + path, local: true, open: func() (target, error) { return c.openFile(opts) }}
}

func (c Config) hecRoute() route {
	// Opening the sink says what is wrong with a URL.
	urls, _ := c.HEC.Collectors()
	r := httpRoute("hec", urls, c.HEC.URLs, fmt.Sprint(c.HEC.Index, c.HEC.Indexes))
	r.index = "index=" + c.HEC.Index
	r.files = c.HEC.Files()
	r.apart = c.HEC.Environments()
	r.open = func() (target, error) { return hec.New(c.HEC) }
	return r
}

func (c Config) elasticRoute() route {
	urls, _ := c.Elastic.Nodes()
	r := httpRoute("elastic", urls, c.Elastic.URLs, c.Elastic.Namespace)
	r.index = "namespace=" + c.Elastic.Namespace
	r.files = c.Elastic.Files()
	r.apart = []string{emitter.Dev}
	r.open = func() (target, error) { return elastic.New(c.Elastic) }
	return r
}

// httpRoute goes by the URLs as given if they could not be parsed.
func httpRoute(name string, urls []*url.URL, given []secret.URL, index string) route {
	var places, shown []string
	for _, u := range urls {
		place := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawQuery: u.RawQuery}
		places = append(places, place.String())
		shown = append(shown, secret.URL(u.String()).String())
	}
	if urls == nil {
		for _, u := range given {
			places = append(places, u.Reveal())
		}
		shown = []string{badAddress}
	}
	return route{
		name: name, identity: strings.Join(places, ",") + " " + index, label: strings.Join(shown, ","), addresses: len(urls), firewalled: true,
	}
}

func (c Config) kafkaRoute() route {
	place := strings.Join(c.Kafka.Brokers, ",") + "/" + c.Kafka.Topic
	r := route{name: "kafka", identity: place + " " + c.Kafka.Format, label: place, files: c.Kafka.Files(), open: c.openKafka}
	if strings.Contains(place, "@") {
		r.label = badAddress
	}
	return r
}

func (c Config) openStdout() (target, error) {
	format, err := c.fileFormat()
	return file.NewStream(os.Stdout, format), err
}

func (c Config) openFile(opts Options) (target, error) {
	format, err := c.fileFormat()
	if err != nil {
		return nil, err
	}
	if !opts.Policy.KeepOneFile {
		c.File.MaxSize = cmp.Or(c.File.MaxSize, defaultFileSize)
	}
	return file.New(c.File, format, opts.StateDir != "")
}

func (c Config) fileFormat() (sinks.Format, error) {
	if format := c.format(c.File.Format); format != nil {
		return format, nil
	}
	return nil, fmt.Errorf("--output-format is %q, and must be flat or ecs", c.File.Format)
}

func (c Config) openKafka() (target, error) {
	if format := c.format(c.Kafka.Format); format != nil {
		return kafka.New(c.Kafka, format)
	}
	if !strings.EqualFold(c.Kafka.Format, "hec") {
		return nil, fmt.Errorf("--kafka-format is %q, and must be flat, ecs or hec", c.Kafka.Format)
	}
	envelope, err := hec.NewEnvelope(c.HEC)
	if err != nil {
		return nil, err
	}
	return kafka.New(c.Kafka, envelope.Append)
}

func (c Config) format(name string) sinks.Format {
	switch strings.ToLower(name) {
	case "flat":
		return sinks.Flat
	case "ecs":
		return sinks.ECS(c.Elastic.Namespace)
	}
	return nil
}
