//go:build e2e && slow && linux

package build

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/manifests"
)

func TestEveryFormatIsTheSameElsewhere(t *testing.T) {
	p := everythingProject(t)
	p.write("nodebake.yaml", forBundle(p.read("nodebake.yaml"))+"formats: ["+strings.Join(manifests.Formats(), ", ")+"]\n")
	const build, sums = "GOMAXPROCS=8 nodebake build --mirror-only=false --json" + records + " -o ", "sha256sum *"
	start := time.Now()
	p.build(build + "first --cache cache")
	if dated := datedFiles(p, "first", start); dated != nil {
		t.Errorf("another day would give other bytes in:\n%s", strings.Join(dated, "\n"))
	}
	p.build(build + "warm --cache cache")
	first := p.sh("cd first; " + sums)
	t.Log("\n" + first)
	if strings.Count(first, "\n") < len(manifests.Formats()) {
		t.Fatal("a format is missing")
	}
	for _, dir := range []string{p.path("warm"), filepath.Dir(buildElsewhere(p))} {
		if got := (project{t, dir}).sh(sums); got != first {
			t.Errorf("in %s:\n%s", dir, got)
		}
	}
}

func TestCheckReproducible(t *testing.T) {
	const steady = "run:\n  - {script: 'echo same >/etc/steady', needs: [base]}\n"
	p := newProject(t, stock+steady)
	// Another image's line is no difference.
	p.sh("mkdir out; cd out; echo other >other.raw; sha256sum other.raw >SHA256SUMS")
	wantAll(t, p.sh("nodebake build --check-reproducible"+records+" 2>&1"), "gave the same bytes", "base: done")

	p.write("nodebake.yaml", stock+steady+"  - {script: 'date >/etc/built; touch /etc/id-$RANDOM$RANDOM', needs: [base]}\n")
	r := p.try("nodebake build --check-reproducible --format qcow2" + records)
	wantAll(t, r.Stderr, "out/node.spdx.json, out/node.cdx.json, out/node.provenance.json, out/SHA256SUMS\n")
	wantAll(t, r.Stderr, "different bytes in out/node.qcow2", "these layers differ: run[1]\n", "\n  /etc/built: content\n", ": only in the first", ": only in the second")
	if r.ExitCode != 1 || strings.Contains(r.Stderr, "/etc/steady") {
		t.Error(r)
	}
}

func TestSecondMachineRunsNoDpkg(t *testing.T) {
	host, storage := fakeregistry.Distribution(t)
	p := newProject(t, stock+"mounter: true\nfiles: [{path: /etc/secret, content: s}]\nimages: [registry.test/layered:1]\n")
	p.sh("nodebake build --cache-to " + host + "/cache")
	if tags := (project{t, storage}).sh("ls docker/registry/v2/repositories/cache/_manifests/tags | cut -d- -f1 | xargs"); tags != "base mounter" {
		t.Errorf("the registry has %s", tags)
	}
	// With a dead apt mirror it can get no package either.
	log := p.sh("NODEBAKE_APT_MIRROR=http://127.0.0.1:1/debian nodebake build --locked -v --cache empty -o second --cache-from " + host + "/cache 2>&1")
	wantAll(t, log, "base: from the cache")
	if strings.Contains(log, "dpkg") || strings.Contains(log, "warning") {
		t.Error(log)
	}
	p.sh("cmp out/node.raw second/node.raw")
}
