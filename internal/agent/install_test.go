package agent

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

func (m *stockMachine) wantError(err error, code fault.Code, text string) {
	m.t.Helper()
	if err == nil || fault.From(err).Code != code || !strings.Contains(err.Error(), text) {
		m.t.Errorf("got %v (code %d), want code %d and %q", err, fault.From(err).Code, code, text)
	}
}

func TestInstall(t *testing.T) {
	m := newStockMachine(t)
	m.busy = 3
	m.addPackage("killed", "1", "half-configured", "")
	m.write("/opt/cni/bin/loopback", "theirs")
	file, sum := testBundle(t, nil)
	must(t, m.install("", file))

	got, err := manifests.ParseManifest([]byte(m.files.Text(manifests.ManifestPath)))
	must(t, err)
	if got.Bundle != sum || got.Distro != "ubuntu" || got.Release != "noble" || got.Kernel != "6.8.0-1-aws" || len(got.Packages) != 5 ||
		got.Packages[4].Source != "origin" || got.Packages[4].SourceVersion != "1:0.9-2" ||
		got.Components[2].SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte("kubelet"))) {
		t.Errorf("the manifest is %+v", got)
	}
	wantIn(t, m.files.Text(manifests.InstallCompletePath), "- containerd version 1.7.24-0ubuntu1", "- cni-plugins version 1.1.1", "- conntrack version 1:1.4.8-1")
	m.wantFile("/etc/app.conf", "zero one! two!")
	m.wantFile("/etc/containerd/config.toml.before-nodebake", "# the package's")
	m.wantFile("/opt/cni/bin/bridge", "bridge")
	m.wantFile("/opt/cni/bin/loopback", "theirs")
	m.wantFile(paths.Agent, "the agent")
	calls := strings.Join(m.calls, "\n")
	wantIn(t, calls, "label a.test/pause:1 io.cri", "label a.test/pause@sha256:d io.cri", "label sha256:i io.cri", "enable -- containerd.service")
	if m.imported != "the images" || strings.Contains(calls, "loose") || strings.Contains(calls, "systemctl start") {
		t.Errorf("it imported %q, and ran:\n%s", m.imported, calls)
	}
	if left := slices.Concat(m.files.Names(paths.StateDir), m.files.Names("/tmp")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}

	before := m.snapshot()
	must(t, m.install(strings.ToUpper(sum), "http://127.0.0.1:1/never-asked"))
	if len(m.calls) > 0 || !maps.Equal(before, m.snapshot()) {
		t.Errorf("a second install did something: %v", m.calls)
	}

	// An image may be built upon another's bundle, and has no manifest until the new one is whole.
	m.failing = "three"
	next, _ := testBundle(t, func(i *bundle.Index) { i.Run = []string{"three"} })
	m.wantError(m.install("", next), fault.Install, "run[0]: exit status 1; its last output:\n  no such luck")
	if m.files.Exists(manifests.ManifestPath) || m.files.Exists(manifests.InstallCompletePath) || strings.Contains(strings.Join(m.calls, " "), "apt-get") {
		t.Errorf("the old manifest is still there, or apt ran with nothing to do: %v", m.calls)
	}
}

func TestInstallResumesWhereItStopped(t *testing.T) {
	m := newStockMachine(t)
	file, _ := testBundle(t, nil)
	m.failing = "two"
	m.wantError(m.install("", file), fault.Install, "run[1]")
	m.failing = ""
	m.remove("/tmp") // as a reboot does
	must(t, m.install("", file))
	m.wantFile("/etc/app.conf", "zero one! two!")
	if got := strings.Join(m.scripts, " "); got != "one two two" {
		t.Errorf("the scripts ran as: %s", got)
	}
}

func TestInstallLeavesNoCommandThatItsAgentMayLack(t *testing.T) {
	m := newStockMachine(t)
	hooks := []string{
		"/usr/lib/systemd/system/containerd.service.d/10-nodebake-config.conf", "/usr/lib/systemd/system/kubelet.service.d/15-nodebake-flags.conf",
	}
	for _, name := range hooks {
		m.write(name, "from another bundle")
	}
	file, _ := testBundle(t, nil)
	must(t, m.install("", file))
	for _, name := range hooks {
		if m.files.Exists(name) {
			t.Errorf("%s stays", name)
		}
	}
}

func TestInstallRepairsItsOwnHalfUnpackedPackage(t *testing.T) {
	m := newStockMachine(t)
	m.addPackage("own", "1", "half-installed", "")
	file, _ := testBundle(t, nil, bundleMember{tar.Header{Name: bundle.DebMembers + "own.deb", Mode: 0o644}, "own"})
	must(t, m.install("", file))
	wantIn(t, m.files.Text(manifests.ManifestPath), `"own"`)
}

func TestInstallTrustsTmpOnlyUntilAReboot(t *testing.T) {
	for boot, want := range map[string]string{"boot-1": "zero one! two?", "boot-2": "zero one! two!"} {
		m := newStockMachine(t)
		m.write(bootIDFile, "boot-1")
		file, _ := testBundle(t, nil)
		m.failing = "two"
		m.wantError(m.install("", file), fault.Install, "run[1]")
		m.failing = ""
		m.write(bootIDFile, boot)
		m.write("/tmp/staged", "?") // a script's change in the same boot, and anyone's file in the next
		must(t, m.install("", file))
		m.wantFile("/etc/app.conf", want)
	}
}

func TestInstallTakesDockersContainerd(t *testing.T) {
	m := newStockMachine(t)
	m.addPackage("containerd.io", "v2.1.4", "installed", "containerd, runc (= 1)")
	delete(m.repository, "containerd")
	file, _ := testBundle(t, nil)
	must(t, m.install("", file))
	wantIn(t, m.files.Text(manifests.InstallCompletePath), "- containerd version 2.1.4")
}

func TestInstallRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		machine func(*stockMachine)
		index   func(*bundle.Index)
		extra   []bundleMember
		code    fault.Code
		want    string
	}{
		"another distribution":   {machine: func(m *stockMachine) { m.write("/etc/os-release", "ID=fedora") }, code: fault.Unfit, want: `says "fedora"`},
		"a container":            {machine: func(m *stockMachine) { m.remove("/run/systemd") }, code: fault.Unfit, want: "systemd is not running"},
		"a node":                 {machine: func(m *stockMachine) { m.write("/etc/kubernetes/kubelet.conf", "") }, code: fault.Unfit, want: "node already"},
		"a baked image":          {machine: func(m *stockMachine) { m.bake() }, code: fault.Unfit, want: "baked image"},
		"kubelet's package":      {machine: func(m *stockMachine) { m.addPackage("kubelet", "1", "installed", "") }, code: fault.Unfit, want: "package kubelet"},
		"containerd 1.6":         {machine: func(m *stockMachine) { m.repository["containerd"] = "1.6.20~ds1" }, code: fault.Unfit, want: "containerd 1.6.20~ds1, and a node needs 1.7"},
		"old plugins":            {machine: func(m *stockMachine) { m.repository["containernetworking-plugins"] = "0.9.1" }, code: fault.Unfit, want: "cni-plugins 0.9.1"},
		"a store elsewhere":      {machine: func(m *stockMachine) { m.write("/etc/containerd/config.toml", `root = "/data/c"`) }, code: fault.Unfit, want: "store in /data/c"},
		"another architecture":   {index: func(i *bundle.Index) { i.Manifest.Arch = "riscv64" }, code: fault.Unfit, want: "is for riscv64"},
		"a small disk":           {index: func(i *bundle.Index) { i.ImageBytes = 1 << 58 }, code: fault.Unfit, want: "needs at least"},
		"an unknown package":     {index: func(i *bundle.Index) { i.Packages = []string{"nope"} }, code: fault.Install, want: "Unable to locate package nope"},
		"an unknown owner":       {extra: []bundleMember{{Header: tar.Header{Name: "root/x", Uname: "app"}}}, code: fault.Install, want: `/x: this machine has no user "app"`},
		"a later member":         {extra: []bundleMember{{Header: tar.Header{Name: "new"}}}, code: fault.Bundle, want: "does not know the bundle's member new"},
		"a name that climbs":     {extra: []bundleMember{{Header: tar.Header{Name: "root/../../x"}}}, code: fault.Bundle, want: "leads elsewhere"},
		"a file for a directory": {extra: []bundleMember{{Header: tar.Header{Name: "root/etc"}}}, code: fault.Install, want: "write /etc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newStockMachine(t)
			if c.machine != nil {
				c.machine(m)
			}
			manifest := m.files.Text(manifests.ManifestPath)
			file, _ := testBundle(t, c.index, c.extra...)
			m.wantError(m.install("", file), c.code, c.want)
			m.wantFile(manifests.ManifestPath, manifest)
		})
	}
}

func TestInstallFollowsLinksInsideTheRoot(t *testing.T) {
	m, outside := newStockMachine(t), t.TempDir()
	must(t, os.Chmod(m.files.Root+"/etc", 0o751))
	file, _ := testBundle(t, nil,
		bundleMember{Header: tar.Header{Name: "root/etc/", Typeflag: tar.TypeDir, Mode: 0o700}},
		bundleMember{Header: tar.Header{Name: "root/link", Typeflag: tar.TypeSymlink, Linkname: outside}},
		bundleMember{tar.Header{Name: "root/link/a", Mode: 0o4755}, "a"},
		bundleMember{Header: tar.Header{Name: "root/b", Typeflag: tar.TypeLink, Linkname: "root/link/a"}})
	must(t, m.install("", file))
	stat := func(name string) os.FileInfo {
		info, err := os.Stat(filepath.Join(m.files.Root, name))
		must(t, err)
		return info
	}
	if left, _ := os.ReadDir(outside); len(left) > 0 || !os.SameFile(stat(outside+"/a"), stat("b")) || stat("b").Mode() != os.ModeSetuid|0o755 || stat("etc").Mode().Perm() != 0o751 {
		t.Errorf("outside the root are %v; b is %v, and etc %v", left, stat("b").Mode(), stat("etc").Mode())
	}
}

func TestInstallSources(t *testing.T) {
	file, sum := testBundle(t, nil)
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/wrong":
			fmt.Fprint(w, "something else")
		case r.URL.Path != "/good":
			http.NotFound(w, r)
		case asked.Add(1) == 1:
			http.Error(w, "later", http.StatusServiceUnavailable)
		default:
			http.ServeFile(w, r, file)
		}
	}))
	defer server.Close()
	good, wrong := server.URL+"/good", server.URL+"/wrong?sig=hunter2"
	data, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file+".cut", data[:len(data)-2], 0o644))

	m := newStockMachine(t)
	m.wantError(m.install("", good), fault.Usage, "needs --sha256")
	m.wantError(m.install("abc", good), fault.Usage, "64 hexadecimal")
	m.wantError(m.install("", file+".cut"), fault.Bundle, "cut short")
	m.wantError(m.install(sum, file+".cut"), fault.Bundle, sum)
	if err := m.install(sum, wrong); fault.From(err).Retryable || strings.Contains(err.Error()+m.output.String(), "hunter2") {
		t.Errorf("a wrong digest is tried again, or its URL's query shows: %v\n%s", err, &m.output)
	}
	if err := m.install(sum, wrong, server.URL+"/late"); !fault.From(err).Retryable || m.files.Exists(paths.Agent) {
		t.Errorf("a file that may yet come is given up on, or the machine has changed: %v", err)
	}
	must(t, m.install(sum, file+".missing", wrong, good, server.URL+"/never"))
	if left := m.files.Names("/var/cache"); len(left) > 0 || asked.Load() != 2 {
		t.Errorf("it asked %d times and left %v", asked.Load(), left)
	}

	cache := t.TempDir()
	for range 2 {
		opts := newStockMachine(t).options()
		opts.Cache = cache
		must(t, newRun(opts, quick).install(t.Context(), []string{good}, sum))
	}
	if asked.Load() != 3 {
		t.Errorf("two machines with one cache asked %d times", asked.Load()-2)
	}
}
