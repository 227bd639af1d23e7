package services

import (
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"mcptap/internal/must"
	"mcptap/sinks/sinktest"
)

// StartOpenSearch needs install_opensearch, and returns the URL of a single node with no authentication.
func StartOpenSearch(t testing.TB) string {
	t.Helper()
	prefix := Tool(t, "opensearch")
	home := filepath.Join(prefix, "libexec/opensearch")
	// The server refuses to run as root, and another user cannot enter a test's own directory.
	dir, err := os.MkdirTemp("", "opensearch")
	must.Succeed(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	config := filepath.Join(dir, "config")
	must.Succeed(t, exec.Command("cp", "-rL", filepath.Join(home, "config"), config).Run())
	options, err := os.ReadFile(filepath.Join(config, "jvm.options"))
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(filepath.Join(config, "jvm.options"), regexp.MustCompile(`.*Xlog:gc.*`).ReplaceAll(options, nil), 0o600))

	address := sinktest.FreeAddress(t)
	_, httpPort, _ := net.SplitHostPort(address)
	_, transportPort, _ := net.SplitHostPort(sinktest.FreeAddress(t))
	cmd := exec.Command(filepath.Join(home, "bin/opensearch"), "-Ediscovery.type=single-node", "-Enetwork.host=127.0.0.1",
		"-Ehttp.port="+httpPort, "-Etransport.port="+transportPort, "-Epath.data="+dir+"/data", "-Epath.logs="+dir+"/logs",
		"-Ecluster.routing.allocation.disk.threshold_enabled=false")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "OPENSEARCH_JAVA_HOME="+prefix+"/lib/jvm", "OPENSEARCH_PATH_CONF="+config, "OPENSEARCH_TMPDIR="+dir,
		"OPENSEARCH_JAVA_OPTS=-Xms512m -Xmx512m -XX:TieredStopAtLevel=1")
	if os.Getuid() == 0 {
		const nobody = 65534
		must.Succeed(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Chown(path, nobody, nobody) }))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	url := "http://" + address
	start(t, cmd, func() bool { return answers(url + "/_cluster/health?wait_for_status=yellow&timeout=1s") })
	return url
}
