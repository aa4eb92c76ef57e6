//go:build e2e && slow && linux

// Package ownbase builds images from roots that mmdebstrap has made, and checks them on joined nodes.
package ownbase

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	fakeosv "github.com/nodebake/nodebake/internal/fake/osv"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

//go:embed root.bash
var rootScript string

// projectEnv names the built project. A build needs the host's Debian mirror and servers of the test's own,
// so each test starts outside the network namespace, and then runs itself again inside with this set.
const projectEnv = "NODEBAKE_TEST_PROJECT"

func TestMain(m *testing.M) {
	if os.Getenv(projectEnv) != "" {
		testenv.Isolate(m)
	}
	os.Exit(m.Run())
}

// thenInside calls build here, and then check on its project inside a network namespace.
func thenInside(t *testing.T, build func(dir string), check func(dir string)) {
	t.Helper()
	if dir := os.Getenv(projectEnv); dir != "" {
		check(dir)
		return
	}
	dir := t.TempDir()
	build(dir)
	inside := testenv.Command(t.Context(), os.Args[0], "-test.v", "-test.timeout=30m", "-test.run=^"+t.Name()+"$")
	inside.Env = append(os.Environ(), projectEnv+"="+dir)
	t.Log(testenv.OutputOf(t, inside))
}

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	fakeregistry.Check(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	fakeregistry.Check(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func read(dir, name string) string {
	return string(fakeregistry.Must(os.ReadFile(filepath.Join(dir, name))))
}

// nodebake requires an exit code, and returns all that the command printed.
func nodebake(t *testing.T, dir string, wantCode int, args ...string) string {
	t.Helper()
	r := harness.Nodebake(t, dir, args...)
	if r.ExitCode != wantCode {
		t.Fatalf("nodebake %s: want the exit code %d: %v", strings.Join(args, " "), wantCode, r)
	}
	return r.Stdout + r.Stderr
}

func wantText(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

func recipe(base string) string {
	return fmt.Sprintf("name: own\nbase: %s\nkubernetes: {version: %s}\nmounter: true\nimages: [%s]\n", base, harness.Kubernetes, harness.Busybox)
}

// A root tarball of a server that has run. The recipe adds a package from a repository that only the base knows.
func TestServerFromTarball(t *testing.T) {
	thenInside(t, func(dir string) {
		prepared := harness.Prepare(t, "own-base", rootScript, "trixie", "server")
		repository := fakeapt.NewRepository(t, fakeapt.Package{Name: "corp-extra", Version: "1", Files: map[string]string{"opt/corp/extra": "extra"}})
		write(t, dir, "more/etc/apt/sources.list.d/corp.list", "deb [signed-by=/etc/apt/keyrings/corp.asc] "+repository.URL+" /\n")
		write(t, dir, "more/etc/apt/keyrings/corp.asc", string(repository.Key))
		testenv.Output(t, "install", "-m", "644", prepared+"/root.tar", dir+"/golden.tar")
		appendToRoot := func(files ...string) {
			testenv.Output(t, "tar", append([]string{"--owner=0", "--group=0", "--mtime=2026-01-01", "-C", dir + "/more", "-rf", dir + "/golden.tar"}, files...)...)
		}
		appendToRoot("etc/apt/sources.list.d/corp.list", "etc/apt/keyrings/corp.asc")
		write(t, dir, "nodebake.yaml", recipe("{from: golden.tar, packages: [corp-extra]}"))

		wantText(t, "the build", nodebake(t, dir, 0, "build", "--check-reproducible", "--provenance"), "own.raw")
		nodebake(t, dir, 0, "verify", "out/own.raw")
		checkRecords(t, dir, "trixie")

		// A base that has changed is not the one that was reviewed.
		write(t, dir, "more/etc/corp/new", "new")
		appendToRoot("etc/corp/new")
		wantText(t, "the locked build", nodebake(t, dir, 1, "build", "--locked"), "base.from", "the lock does not cover this")
		nodebake(t, dir, 0, "build", "-o", "next")
		wantText(t, "the diff", nodebake(t, dir, 0, "diff", "--files", "out/own.raw", "next/own.raw"), "base.from", "/etc/corp/new")
	}, func(dir string) {
		g := join(t, dir)
		g.Expect(t, "cat /opt/corp/extra", "extra")
		g.Expect(t, "getfacl --omit-header /etc/corp/policy.conf 2>/dev/null | grep adm", "group:adm:rw-")
		g.Expect(t, "getent hosts ldap.corp.example | cut -d' ' -f1; findmnt -no FSTYPE /srv/scratch", "192.0.2.7\ntmpfs")

		g.Expect(t, `dpkg-query -W -f '${db:Status-Status}\n' cloud-init systemd-timesyncd 2>/dev/null | grep -cx installed || true`, "0")
		g.Expect(t, "grep -rls -e golden-builder -e golden-secret -e 0123456789abcdef0123456789abcdef /etc /var/lib/cloud /var/log /var/lib/dbus || true", "")
		g.Expect(t, "ip -o address | grep -c 192.0.2.99 || true", "0")
		g.AwaitUnits(t)
		g.Expect(t, "sshd -T | grep ^passwordauthentication", "passwordauthentication no")
		if key := g.Sh(t, "cut -d' ' -f2 /etc/ssh/ssh_host_ed25519_key.pub"); strings.Contains(baseHostKey(t, dir), key) {
			t.Errorf("the node has the base's host key %s", key)
		}
	})
}

func baseHostKey(t *testing.T, dir string) string {
	t.Helper()
	return testenv.Output(t, "tar", "-xOf", dir+"/golden.tar", "./etc/ssh/ssh_host_ed25519_key.pub")
}

// A container image of Debian testing in a registry. The image is sealed, and built from a mirror once the registry is out of reach.
func TestContainerFromRegistry(t *testing.T) {
	thenInside(t, func(dir string) {
		prepared := harness.Prepare(t, "own-base", rootScript, "forky", "container")
		host, _ := fakeregistry.Distribution(t)
		ref := host + "/corp/golden:14"
		layers := fakeregistry.Must(tarball.LayerFromFile(prepared + "/root.tar"))
		fakeregistry.Push(ref, fakeregistry.Image("linux/amd64", layers, fakeregistry.Gzip(fakeregistry.File("etc/corp/.wh.withdrawn", ""))))
		write(t, dir, "nodebake.yaml", recipe(fmt.Sprintf("{from: %q}", ref))+"disk: {mode: sealed}\n")

		nodebake(t, dir, 0, "lock", "--mirror-only=false")
		// The lock holds, wherever the tag goes.
		fakeregistry.Push(ref, fakeregistry.Image("linux/amd64", fakeregistry.Gzip(fakeregistry.File("moved", ""))))
		nodebake(t, dir, 0, "mirror", "mirror", "--no-advisories")
		nodebake(t, dir, 0, "build", "--locked", "--offline", "--provenance", "--mirror", "mirror", "--cache", t.TempDir())
		nodebake(t, dir, 0, "verify", "out/own.raw")
		checkRecords(t, dir, "forky")
		wantText(t, "the provenance", read(dir, "out/own.provenance.json"), "pkg:oci/golden@sha256")
	}, func(dir string) {
		g := join(t, dir)
		g.Expect(t, "ls -d /.dockerenv /usr/sbin/policy-rc.d /etc/apt/apt.conf.d/docker* /etc/dpkg/dpkg.cfg.d/docker* /etc/corp/withdrawn 2>/dev/null || true", "")
		g.Expect(t, "grep -o Read-only <(touch /usr/probe 2>&1)", "Read-only")
	})
}

// checkRecords requires that the lock, the manifest, the SBOM and a scan of each all know the base's own packages.
func checkRecords(t *testing.T, dir, release string) {
	t.Helper()
	lock := fakeregistry.Must(manifests.ParseLock([]byte(read(dir, "nodebake.lock"))))
	m := fakeregistry.Must(manifests.ParseManifest([]byte(read(dir, "out/own.manifest.json"))))
	if lock.From.Release != release || m.Release != release || !strings.HasSuffix(m.From, lock.From.Digest) {
		t.Errorf("the lock has %s %s, and the manifest %s %s", lock.From.Release, lock.From.Digest, m.Release, m.From)
	}
	var locked, installed []string
	for _, p := range lock.From.Packages {
		locked = append(locked, p.Name+"="+p.Version)
	}
	for _, p := range lock.Base.Packages {
		locked = append(locked, p.Name+"="+p.Version)
	}
	for _, p := range m.Packages {
		installed = append(installed, p.Name+"="+p.Version)
	}
	locked = append(locked, "nodebake-placeholder=1")
	slices.Sort(locked)
	if slices.Sort(installed); !slices.Equal(locked, installed) || !slices.Contains(installed, "corp-agent=4.2") {
		t.Errorf("the lock has %v, and the image %v", locked, installed)
	}
	wantText(t, "the SBOM", read(dir, "out/own.spdx.json"), "pkg:deb/debian/corp-agent@4.2", "pkg:deb/debian/jq@")
	wantText(t, "the provenance", read(dir, "out/own.provenance.json"), strings.TrimPrefix(lock.From.Digest, "sha256:"))

	record := fakeosv.Debian("CVE-2027-0001", "jq", "99")
	record.Affected = append(record.Affected, fakeosv.Until("Debian:14", "jq", "99"))
	advisories := fakeosv.Dir(t, record)
	for _, file := range []string{"nodebake.lock", "out/own.manifest.json", "out/own.raw"} {
		wantText(t, "the scan of "+file, nodebake(t, dir, 1, "scan", file, "--advisories", advisories), "CVE-2027-0001")
	}
}

// join boots the image, and requires a Ready node that runs a cached pod and has all that the company put in its base.
func join(t *testing.T, dir string) *harness.Guest {
	t.Helper()
	cluster := harness.StartCluster(t)
	g := harness.Boot(t, vm.Config{
		Disks: []vm.Disk{{Image: dir + "/out/own.raw", Size: 10 << 30}},
		FwCfg: harness.FwCfg(t, cluster.NodeConfig("n1")),
	})
	cluster.AwaitReady(t, "n1", g)
	cluster.RunPod(t, harness.Pod{Node: "n1", Script: "true"})
	g.Expect(t, "id -u corp; stat -c %U /home/corp /etc/corp/policy.conf; cat /etc/corp/policy.conf", "200001\ncorp\ncorp\naudit = on")
	g.Expect(t, "dpkg-query -W corp-agent; systemctl is-active corp-agent chrony systemd-resolved", "corp-agent\t4.2\nactive\nactive\nactive")
	g.Expect(t, "dpkg --audit; apt-get -qq -o Debug::NoLocking=true check", "")
	g.Expect(t, "systemctl --failed --no-legend", "")
	g.Expect(t, "nodebake-agent check >/dev/null && hostname", "n1")
	return g
}
