package joinconfig

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

func TestADigestIsLearntOnlyFromTheRightKindOfFile(t *testing.T) {
	const program = "\x7fELF and the rest"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"/agent": program, "/login": "<html>"}[r.URL.Path])
	}))
	defer server.Close()
	e, d := &enrollment{}, Download{URLs: []string{server.URL + "/login", server.URL + "/agent"}}
	if err := e.pin(t.Context(), "agent", &d, checkBinary); err != nil || d.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(program))) || len(e.Warnings) != 1 {
		t.Errorf("got %q, %v and the warnings %v", d.SHA256, err, e.Warnings)
	}
	d.SHA256 = ""
	if err := e.pin(t.Context(), "bundle", &d, bundle.Check); err == nil || !strings.Contains(err.Error(), "not a nodebake bundle") {
		t.Errorf("got %v", err)
	}
}

func TestUserDataIsAScript(t *testing.T) {
	config := &manifests.NodeConfig{
		Bundle: manifests.Bundle{URLs: []string{"https://a.test/b?x=1&y=$2"}, SHA256: "b1"},
		Proxy:  manifests.Proxy{HTTPS: "http://u:it's@proxy.test"},
	}
	for want, agent := range map[string]Download{
		`b1 'https://a.test/b?x=1&y=$2'` + "\n\tzstd -dc":       {},
		`"$agent.new" a1 'https://a.test/1' 'https://a.test/2'`: {URLs: []string{"https://a.test/1", "https://a.test/2"}, SHA256: "a1"},
	} {
		script, err := userData(config, []byte("# NODE_CONFIG\nrole: worker\n"), agent)
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range []string{want, `export 'https_proxy=http://u:it'\''s@proxy.test'`, "role: worker\nNODE_CONFIG_\n"} {
			if !strings.Contains(string(script), part) {
				t.Errorf("%q is not in:\n%s", part, script)
			}
		}
		// With -n the shell only parses it.
		if out, err := exec.CommandContext(t.Context(), "sh", "-n", "-c", string(script)).CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("%v: %s", err, out)
		}
	}
}

func TestUserDataKeepsItsDownloadFromOtherUsers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))
	defer server.Close()
	// Only this function: the rest of the script changes the machine.
	function := regexp.MustCompile(`(?ms)^fetch\(\) \{$.*?^\}$`).FindString(userDataScript)
	file, sum := filepath.Join(t.TempDir(), "bundle"), fmt.Sprintf("%x", sha256.Sum256([]byte("/right")))
	cmd := exec.CommandContext(t.Context(), "sh", "-euc", function+`; umask 022; fetch "$@"`, "sh", file, sum, server.URL+"/wrong", server.URL+"/right")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	if info.Mode() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
}
