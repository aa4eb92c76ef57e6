//go:build e2e && linux

package build

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/manifests"
)

func TestLockKeepsItsPins(t *testing.T) {
	registry := fakeregistry.NewRegistry(t, nil)
	push := func(name, content string) (ref, digest string) {
		image := fakeregistry.Image("linux/amd64", fakeregistry.Gzip(fakeregistry.File("name", name+content)))
		return registry.Add(name+":1", image), fakeregistry.Digest(image)
	}
	a, oldA := push("a", "old")
	b, oldB := push("b", "old")
	p := newProject(t, stock)
	var printed string
	lock := func(args string) *manifests.Lock {
		t.Helper()
		printed = p.sh("nodebake lock " + args)
		l, err := manifests.ParseLock([]byte(p.read("nodebake.lock")))
		must(t, err)
		return l
	}
	first := lock("")
	wantPins := func(l *manifests.Lock, digests ...string) {
		t.Helper()
		var got []string
		for _, image := range l.Images[len(first.Images):] {
			got = append(got, image.Digest)
			if image.FromMirror {
				t.Errorf("%s is marked as the mirror's", image.Ref)
			}
		}
		if !reflect.DeepEqual(got, digests) || !reflect.DeepEqual(l.Base, first.Base) || !reflect.DeepEqual(l.Downloads, first.Downloads) {
			t.Errorf("got the images %v, want %v and all else as it was", got, digests)
		}
	}
	if !first.Images[0].FromMirror || !first.Downloads[0].FromMirror {
		t.Errorf("the mirror's pins are not marked: %+v, %+v", first.Images[0], first.Downloads[0])
	}

	p.write("nodebake.yaml", stock+"images: ["+a+", "+b+"]")
	wantPins(lock("--mirror-only=false"), oldA, oldB)
	_, newA := push("a", "new")
	push("b", "new")
	wantPins(lock("--offline"), oldA, oldB)
	wantPins(lock("--mirror-only=false --update "+a), newA, oldB)
	wantAll(t, printed, "   rebuilt   1 "+oldA[7:19]+"   1 "+newA[7:19]+"\n\nDifferences: 1 rebuilt.\nWrote nodebake.lock")
	lock("--mirror-only=false --json --update " + a)
	wantAll(t, printed, `"same": true`)
	if !json.Valid([]byte(printed)) {
		t.Errorf("--json printed %s", printed)
	}

	// The build takes what the lock says, although the tag has moved.
	p.sh("nodebake build --locked --mirror-only=false")
	wantAll(t, p.read("out/node.manifest.json"), newA, oldB)

	r := p.try("nodebake lock --offline --update bsae")
	wantAll(t, r.Stderr, `"bsae"`)
	if r.ExitCode != 2 {
		t.Error(r)
	}
}

func TestScriptWithNetwork(t *testing.T) {
	p := newProject(t, stock+`run: [{script: "apt-get update; apt-get install --yes tree", network: true}]`+"\ndisk: {size: 3G}")
	p.sh("nodebake build")
	d := disk{t, p.path("out/node.raw")}
	wantAll(t, d.cat(manifests.InstallCompletePath), "  - tree version ")
	wantAll(t, d.cat("/etc/apt/sources.list.d/debian.sources"), "ftp.debian.org")
	if lists := d.debugfs("ls /var/lib/apt/lists"); strings.Contains(lists, "Release") {
		t.Errorf("the image holds apt's lists: %s", lists)
	}
	// A result that was cached would not need the network.
	r := p.try("nodebake build --offline")
	wantAll(t, r.Stderr, "run[0]", "--offline")
	if r.ExitCode != 1 {
		t.Error(r)
	}
}

func TestATightDiskIsWarnedOf(t *testing.T) {
	p := newProject(t, stock+"disk: {size: 1M}")
	_, least, _ := strings.Cut(p.try("nodebake build").Stderr, "at least ")
	least, _, _ = strings.Cut(least, ";")
	p.write("nodebake.yaml", stock+"disk: {size: "+least+"}")
	r := p.try("nodebake build")
	wantAll(t, r.Stderr, "warning: ", "% full")
	if r.ExitCode != 0 {
		t.Fatal(r)
	}
	disk{t, p.path("out/node.raw")}.checkFormats()
}

func TestProgressOnATerminal(t *testing.T) {
	p := newProject(t, stock+"images: ["+harness.Busybox+"]\nrun: [{script: 'sleep 1', network: true}]")
	out := p.sh(`TERM=xterm script --quiet --return --command 'stty rows 40 cols 100; nodebake build' /dev/null`)
	// The escape sequence moves the cursor up, to redraw the bars.
	wantAll(t, out, "A\x1b[J", "run[0]: done in ", "LAYER", "cache", "out/node.raw")
	if strings.Contains(out, ": started") {
		t.Errorf("plain lines on a terminal:\n%s", out)
	}
}
