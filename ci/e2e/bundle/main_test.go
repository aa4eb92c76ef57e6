//go:build e2e && slow && linux

// Package bundle_test installs bundles on plain Debian guests.
package bundle_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/manifests"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site serves a bundle at /good and its agent at /agent, and something else at /wrong.
type site struct {
	// URL is as a guest sees it.
	URL       string
	sha256    string
	index     *bundle.Index
	downloads atomic.Int32
}

func serve(t *testing.T, file string) *site {
	t.Helper()
	index, agent, err := bundle.Head(t.Context(), file)
	must(t, err)
	f, err := os.Open(file)
	must(t, err)
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	must(t, err)
	s := &site{index: index, sha256: fmt.Sprintf("%x", sum.Sum(nil))}
	mux := http.NewServeMux()
	mux.HandleFunc("/good", func(w http.ResponseWriter, r *http.Request) {
		s.downloads.Add(1)
		http.ServeFile(w, r, file)
	})
	mux.HandleFunc("/agent", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(agent) })
	mux.HandleFunc("/wrong", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Please log in.</html>") })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = fmt.Sprintf("http://%s:%d", vm.HostAddress, server.Listener.Addr().(*net.TCPAddr).Port)
	return s
}

// await polls, since no one command may take as long as an install does under emulation. It ends early if the script exits 2.
func await(t *testing.T, g *harness.Guest, what, script string) {
	t.Helper()
	harness.Eventually(t, what, func() error {
		r := g.Try(t, "sleep 3; "+script)
		switch r.ExitCode {
		case 0:
			return nil
		case 2:
			t.Fatalf("waiting for %s: %s", what, r.Output)
		}
		return errors.New(r.Output)
	})
}

// checkManifest compares the guest's manifest with the guest.
func checkManifest(t *testing.T, g *harness.Guest, s *site, containerd string) {
	t.Helper()
	m, err := manifests.ParseManifest([]byte(g.Sh(t, "cat "+manifests.ManifestPath)))
	must(t, err)
	if m.Bundle != s.sha256 || m.Distro != "debian" || m.Release != "trixie" {
		t.Errorf("the manifest is of the bundle %q on %s %s", m.Bundle, m.Distro, m.Release)
	}
	g.Expect(t, "uname -r", m.Kernel)
	var sums, packages []string
	for _, c := range m.Components {
		sums = append(sums, c.SHA256+"  "+c.Path)
		if c.Version == "" || c.Name == "containerd" && !strings.HasPrefix(c.Version, containerd) {
			t.Errorf("%s has the version %q", c.Name, c.Version)
		}
	}
	g.Sh(t, "sha256sum --check <<<'"+strings.Join(sums, "\n")+"'")
	for _, p := range m.Packages {
		packages = append(packages, p.Name+"="+p.Version)
	}
	installed := strings.Fields(g.Sh(t, `dpkg-query --show --showformat='${Package}=${Version}\n'`))
	slices.Sort(packages)
	if !slices.Equal(packages, slices.Sorted(slices.Values(installed))) {
		t.Errorf("the manifest lists %v, and dpkg %v", packages, installed)
	}

	listed := g.Sh(t, "ctr -n k8s.io images list")
	for _, image := range m.Images {
		for _, name := range image.Names() {
			_, line, _ := strings.Cut(listed, "\n"+name+" ")
			line, _, _ = strings.Cut(line, "\n")
			if !strings.Contains(line, image.Digest) || strings.Contains(line, "pinned=pinned") != image.Pinned {
				t.Errorf("%s should be %s with pinned: %v, and is: %s", name, image.Digest, image.Pinned, line)
			}
		}
	}
	g.Expect(t, "ls -d /var/cache/nodebake-agent /var/lib/nodebake/{install,*.zst} 2>/dev/null || true", "")
}
