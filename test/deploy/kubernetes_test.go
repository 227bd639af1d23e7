//go:build linux

package deploy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"mcptap/internal/must"
	"mcptap/test/services"
)

const chart = "../../deploy/helm/mcptap"

// startCluster runs etcd and kube-apiserver, and returns a kubectl for them.
func startCluster(h *host) func(stdin string, args ...string) (string, error) {
	t, dir, bin := h.t, h.t.TempDir(), services.Tool(h.t, "deploy/bin")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Succeed(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	must.Succeed(t, err)
	write(t, dir+"/key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))
	write(t, dir+"/tokens", "token,test,test,system:masters\n")
	h.start(nil, bin+"/etcd", "--data-dir", dir+"/etcd", "--logger=zap", "--log-level=error")
	h.start(nil, bin+"/kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir", dir, "--token-auth-file", dir+"/tokens",
		"--advertise-address=192.0.2.1", "--service-cluster-ip-range=10.96.0.0/24", "--service-account-issuer=https://cluster.invalid",
		"--service-account-key-file", dir+"/key", "--service-account-signing-key-file", dir+"/key")
	kubectl := func(stdin string, args ...string) (out string, err error) {
		cmd := exec.Command(bin+"/kubectl", append([]string{
			"--kubeconfig", os.DevNull, "--cache-dir", dir, "--server=https://127.0.0.1:6443", "--insecure-skip-tls-verify", "--token=token",
		}, args...)...)
		cmd.Stdin = strings.NewReader(stdin)
		h.Do(func() { out, err = output(cmd) })
		return out, err
	}
	eventually(t, func() error {
		_, err := kubectl("", "get", "--raw", "/readyz")
		return err
	})
	return kubectl
}

func TestAPIServerAcceptsTheChartAndTheSidecar(t *testing.T) {
	h, helm := newHost(t), services.Tool(t, "deploy/bin/helm")
	kubectl := startCluster(h)
	apply := func(manifest string) error {
		_, err := kubectl(manifest, "apply", "--namespace=strict", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
		return err
	}
	const namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: strict, labels: {pod-security.kubernetes.io/warn: restricted}}"
	_, err := kubectl(namespace, "apply", "-f", "-")
	must.Succeed(t, err)

	for _, values := range []string{
		"",
		"secret=tokens,baselineConfigMap=baseline,image.tag=7,image.pullSecrets[0].name=pull,receiver.storage.className=fast",
		"receiver.service.type=LoadBalancer,receiver.allowedSources={192.0.2.0/24}",
		"judge.enabled=true,config.kafka-brokers=kafka.example:9092",
	} {
		h.run(helm, "lint", "--strict", chart, "--set", values)
		must.Succeed(t, apply(h.run(helm, "template", "tap", chart, "--set", values)))
	}
	if _, err := output(exec.Command(helm, "template", chart, "--set", "receiver.service.type=NodePort")); err == nil {
		t.Error("the chart exposes the receiver to every sender")
	}

	// NET_RAW must be all that keeps the sidecar from the restricted Pod Security level.
	sidecar := read(t, "../../deploy/kubernetes/sidecar.yaml")
	if err := apply(sidecar); err == nil || !strings.Contains(err.Error(), `must not include "NET_RAW"`) {
		t.Errorf("want a warning about NET_RAW, got %v", err)
	}
	must.Succeed(t, apply(strings.Replace(sidecar, ", add: [NET_RAW]", "", 1)))
	_, err = kubectl("", "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-k", "../../deploy/kubernetes")
	must.Succeed(t, err)
}

func TestKustomizeKeepsTheDeployVersionInStep(t *testing.T) {
	dir := t.TempDir()
	must.Succeed(t, os.CopyFS(dir, os.DirFS("../../deploy/kubernetes")))
	write(t, dir+"/kustomization.yaml", strings.Replace(read(t, dir+"/kustomization.yaml"), "1.4.0", "1.5.0", 1))
	built, err := output(exec.Command(services.Tool(t, "deploy/bin/kubectl"), "kustomize", dir))
	must.Succeed(t, err)
	if strings.Count(built, "notes:1.5.0") != 2 || strings.Contains(built, "1.4.0") {
		t.Errorf("want the new tag as the image and as the variable:\n%s", built)
	}
}

func TestChartsReceiverStartsWithNoPrivilege(t *testing.T) {
	h := newHost(t)
	render := func(template string) string {
		return h.run(services.Tool(t, "deploy/bin/helm"), "template", chart, "--show-only", "templates/"+template)
	}
	var config struct{ Data map[string]string }
	must.Succeed(t, yaml.Unmarshal([]byte(render("config.yaml")), &config))
	containers, _ := podSpec(t, render("receiver.yaml"))
	p := newPod(h, "127.0.0.1", imageBinary(t), containers[0])
	for name, text := range config.Data {
		write(t, p.volumes["config"]+"/"+name, text)
	}
	p.boot()
	p.await(p.admin("/readyz"), http.StatusOK, "ok")
	expect(t, "receiver", p.events(), map[string]int{"heartbeat": 2})
}

func TestPrometheusRules(t *testing.T) {
	for _, args := range [][]string{{"check", "rules", "rules.yaml"}, {"test", "rules", "rules_test.yaml"}} {
		cmd := exec.Command(services.Tool(t, "prometheus/usr/bin/promtool"), args...)
		cmd.Dir = "../../deploy/prometheus"
		_, err := output(cmd)
		must.Succeed(t, err)
	}
}
