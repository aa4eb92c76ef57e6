package agent

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/manifests"
)

const (
	dpkgStatus     = "/var/lib/dpkg/status"
	bundledKubelet = paths.KubernetesDir + "/1.34.3/kubelet"
)

// stockMachine is someone else's Ubuntu, with an apt, a systemd and a ctr that refuse what the real ones would.
type stockMachine struct {
	*machine
	// repository has the version of each package that apt can get.
	repository map[string]string
	// busy is how many more calls find apt's lock taken.
	busy     int
	imported string
	scripts  []string
	// failing makes a script with this text fail.
	failing string
}

func newStockMachine(t *testing.T) *stockMachine {
	m := &stockMachine{machine: newMachine(t), repository: map[string]string{
		"containerd": "1.7.24-0ubuntu1", "containernetworking-plugins": "1.1.1+ds1-3", "conntrack": "1:1.4.8-1",
	}}
	for _, baked := range []string{"/usr", "/etc/nodebake"} {
		m.remove(baked)
	}
	m.nics = func() []host.Interface { return []host.Interface{nic(2, "ens5", "10.0.2.15")} }
	m.write("/etc/os-release", "PRETTY_NAME=\"Ubuntu 24.04\"\nID=ubuntu\nID_LIKE=debian\nVERSION_CODENAME=noble\n")
	m.write("/etc/hostname", "theirs\n")
	m.write("/proc/sys/kernel/osrelease", "6.8.0-1-aws\n")
	m.write("/run/systemd/system/.keep", "")
	m.addPackage("cloud-init", "24.1", "installed", "")
	nothing := func(host.Command) error { return nil }
	for _, name := range []string{"sync", "systemctl daemon-reload", "systemctl restart", "systemctl enable", "systemctl start", "systemctl try-restart"} {
		m.commands[name] = nothing
	}
	m.commands["apt-get"], m.commands["dpkg"], m.commands["/usr/bin/ctr"] = m.apt, m.apt, m.ctr
	m.commands["/usr/bin/containerd"] = func(c host.Command) error {
		_, err := fmt.Fprintln(c.Stdout, "containerd github.com/containerd/containerd", m.files.Text("/usr/bin/containerd"), "abc")
		return err
	}
	m.commands["/bin/bash"] = func(c host.Command) error {
		script := m.files.Text(c.Argv[len(c.Argv)-1])
		m.scripts = append(m.scripts, script)
		if script == m.failing {
			fmt.Fprintln(c.Stderr, "no such luck")
			return errors.New("exit status 1")
		}
		m.write("/etc/app.conf", m.files.Text("/etc/app.conf")+" "+script+m.files.Text("/tmp/staged"))
		return nil
	}
	return m
}

func (m *stockMachine) addPackage(name, version, state, provides string) {
	m.write(dpkgStatus, m.files.Text(dpkgStatus)+fmt.Sprintf(
		"\n\nPackage: %s\nStatus: install ok %s\nArchitecture: all\nSource: origin (1:0.9-2)\nVersion: %s\nProvides: %s\nDescription: x\n Version: 0\n", name, state, version, provides))
	switch name {
	case "containerd", "containerd.io":
		m.write("/usr/bin/containerd", version)
		m.write("/usr/bin/ctr", "")
		m.write("/etc/containerd/config.toml", cmp.Or(m.files.Text("/etc/containerd/config.toml"), "# the package's"))
	case "containernetworking-plugins":
		m.write("/usr/lib/cni/bridge", "bridge")
		m.write("/usr/lib/cni/loopback", "loopback")
	}
}

func (m *stockMachine) apt(c host.Command) error {
	fail := func(text string) error {
		fmt.Fprintln(c.Stderr, "E:", text)
		return errors.New("exit status 100")
	}
	switch {
	case !slices.Contains(c.Env, "DEBIAN_FRONTEND=noninteractive"):
		m.t.Errorf("%s may ask questions", c.Argv)
	case m.busy > 0:
		m.busy--
		return fail("Could not get lock /var/lib/apt/lists/lock. It is held by process 1 (apt-get)")
	case c.Argv[0] == "dpkg":
		m.write(dpkgStatus, strings.ReplaceAll(m.files.Text(dpkgStatus), "half-configured", "installed"))
	case strings.Contains(m.files.Text(dpkgStatus), "half-configured"):
		return fail("dpkg was interrupted, you must manually run 'dpkg --configure -a' to correct the problem.")
	case slices.Contains(c.Argv, "install"):
		names := c.Argv[slices.Index(c.Argv, "install")+1:]
		if status := m.files.Text(dpkgStatus); strings.Contains(status, "half-installed") {
			if !slices.Contains(names, "--reinstall") || !slices.ContainsFunc(names, m.files.Exists) {
				return fail("The package needs to be reinstalled, but I can't find an archive for it.")
			}
			m.write(dpkgStatus, strings.ReplaceAll(status, "half-installed", "installed"))
		}
		for _, name := range names {
			if version := m.repository[name]; version != "" {
				m.addPackage(name, version, "installed", "")
			} else if !strings.HasPrefix(name, "--") && !m.files.Exists(name) {
				return fail("Unable to locate package " + name)
			}
		}
	}
	return nil
}

func (m *stockMachine) ctr(c host.Command) error {
	if !slices.Contains(m.calls, "systemctl restart containerd.service") {
		m.t.Error("ctr ran before containerd had its settings")
	}
	if c.Input == nil {
		return nil
	}
	data, err := io.ReadAll(c.Input)
	m.imported = string(data)
	return err
}

func (m *stockMachine) install(sum string, sources ...string) error {
	m.calls = nil
	return newRun(m.options(), quick).install(m.t.Context(), sources, sum)
}

type bundleMember struct {
	tar.Header
	content string
}

// testBundle returns the file and digest of a small bundle. extra members follow its files, but packages come before them.
func testBundle(t *testing.T, change func(*bundle.Index), extra ...bundleMember) (file, sum string) {
	index := bundle.Index{
		Manifest: &manifests.Manifest{
			APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Name: "small", Arch: runtime.GOARCH, Kubernetes: []string{"1.34.3"},
			Components: []manifests.Component{{Name: "cni-plugins"}, {Name: "containerd"}, {Name: "kubelet", Version: "1.34.3", Path: bundledKubelet, SHA256: "stale"}},
			Images:     []manifests.CachedImage{{Ref: "a.test/pause:1", Digest: "sha256:d", ID: "sha256:i", Pinned: true}, {Ref: "a.test/loose:1"}},
		},
		Packages: []string{"conntrack", "containerd", "containernetworking-plugins"},
		Units:    manifests.Units{Enable: []string{"containerd.service", "kubelet.service", "nodebake-agent.service"}},
		Run:      []string{"one", "two"},
	}
	if change != nil {
		change(&index)
	}
	defaults, err := os.ReadFile("../../layers/kubernetes.d" + paths.KubeletDefaults)
	must(t, err)
	plain := func(name, content string) bundleMember {
		return bundleMember{tar.Header{Name: name, Mode: 0o644}, content}
	}
	var debs []bundleMember
	for len(extra) > 0 && strings.HasPrefix(extra[0].Name, bundle.DebMembers) {
		debs, extra = append(debs, extra[0]), extra[1:]
	}
	members := slices.Concat([]bundleMember{plain(bundle.AgentMember, "the agent")}, debs, []bundleMember{
		plain("root/etc/app.conf", "zero"),
		plain("root/etc/containerd/config.toml", "version = 2"),
		plain("root/tmp/staged", "!"),
		plain("root"+bundledKubelet, "kubelet"),
		plain("root"+paths.KubeletDefaults, string(defaults)),
	}, extra, []bundleMember{plain(bundle.ImagesMember, "the images")})
	var out bytes.Buffer
	w, err := bundle.NewWriter(&out, index, time.Unix(1, 0))
	must(t, err)
	for _, m := range members {
		m.Size = int64(len(m.content))
		must(t, w.WriteHeader(&m.Header))
		_, err = io.WriteString(w, m.content)
		must(t, err)
	}
	must(t, w.Close())
	file = filepath.Join(t.TempDir(), "small"+bundle.Suffix)
	must(t, os.WriteFile(file, out.Bytes(), 0o644))
	return file, fmt.Sprintf("%x", sha256.Sum256(out.Bytes()))
}

func (m *stockMachine) wantFile(name, want string) {
	m.t.Helper()
	if got := m.files.Text(name); got != want {
		m.t.Errorf("%s holds %q, want %q", name, got, want)
	}
}
