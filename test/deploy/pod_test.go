//go:build linux

package deploy_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"mcptap/internal/must"
	"mcptap/test/services"
)

type container struct {
	Args         []string
	Env          []struct{ Name, Value string }
	VolumeMounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

// podSpec returns the pod of a manifest's first workload.
func podSpec(t testing.TB, manifest string) (containers, initContainers []container) {
	t.Helper()
	var workload struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []container
					Init       []container `yaml:"initContainers"`
				}
			}
		}
	}
	for documents := yaml.NewDecoder(strings.NewReader(manifest)); workload.Spec.Template.Spec.Containers == nil; {
		must.Succeed(t, documents.Decode(&workload))
	}
	return workload.Spec.Template.Spec.Containers, workload.Spec.Template.Spec.Init
}

// imageBinary returns mcptap with the file capability that the Containerfile gives it.
func imageBinary(t testing.TB) string {
	t.Helper()
	if os.Geteuid() != 0 {
		services.Missing(t, "setcap needs root")
	}
	path := filepath.Join(openDir(t), "mcptap")
	must.Succeed(t, os.Rename(services.Binary(t), path))
	_, after, _ := strings.Cut(read(t, "../../deploy/Containerfile"), " setcap ")
	_, err := output(exec.Command("setcap", strings.Fields(after)[0], path))
	must.Succeed(t, err)
	return path
}

// pod plays the kubelet's part for a container of a real manifest, and sends its events to a file.
type pod struct {
	*host
	ip, capabilities string
	args, env        []string
	volumes          map[string]string
	tap              *process
}

func newPod(h *host, ip, binary string, tap container) *pod {
	p := &pod{host: h, ip: ip, volumes: map[string]string{"out": openDir(h.t)}}
	pairs := []string{"$(POD_IP)", ip, "$(POD_NAMESPACE)", "test"}
	for _, mount := range tap.VolumeMounts {
		p.volumes[mount.Name] = openDir(h.t)
		pairs = append(pairs, mount.Path, p.volumes[mount.Name])
	}
	expand := strings.NewReplacer(pairs...).Replace
	for _, arg := range slices.Concat([]string{binary}, tap.Args) {
		p.args = append(p.args, expand(arg))
	}
	for _, v := range tap.Env {
		p.env = append(p.env, v.Name+"="+expand(v.Value))
	}
	p.env = append(p.env, "MCPTAP_HEC_URL=", "MCPTAP_OUTPUT="+p.volumes["out"]+"/events")
	return p
}

// newSidecar returns a pod of deploy/kubernetes/sidecar.yaml whose server's image has the tag.
func newSidecar(h *host, ip, binary, tag string) *pod {
	_, taps := podSpec(h.t, strings.Replace(read(h.t, "../../deploy/kubernetes/sidecar.yaml"), "notes:1.4.0", "notes:"+tag, 1))
	p := newPod(h, ip, binary, taps[0])
	p.capabilities = ",+net_raw"
	p.setBaseline(read(h.t, "../../deploy/kubernetes/baseline.json"))
	return p
}

func (p *pod) baselinePath() string     { return p.volumes["mcptap-baseline"] + "/baseline.json" }
func (p *pod) setBaseline(text string)  { write(p.t, p.baselinePath(), text) }
func (p *pod) admin(path string) string { return "http://" + p.ip + ":9627" + path }

// boot starts the tap, and returns when its start-up probe passes.
func (p *pod) boot() {
	p.t.Helper()
	p.tap = p.start(p.env, append(unprivileged(p.capabilities, "--no-new-privs"), p.args...)...)
	p.await(p.admin("/healthz"), http.StatusOK, "ok")
}

// events stops the tap and returns all that it emitted.
func (p *pod) events() string {
	p.t.Helper()
	p.tap.stop()
	return read(p.t, p.volumes["out"]+"/events")
}
