//go:build e2e && slow && linux

package compat

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/builder/publish"
	fakeaws "github.com/nodebake/nodebake/internal/fake/aws"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/testenv"
)

// recipes are in testdata, each as NAME.yaml.
var recipes = []string{"writable", "sealed"}

// outputs are what the recipes' builds write, besides records.
var outputs = []string{"node.raw", "node.qcow2", "node.bundle.tar.zst", "sealed.raw"}

// records makes a build write all of them.
const records = " --cyclonedx --provenance --checksums"

// project is a directory in which an earlier release has worked. It left its locks, "mirror", "old-cache" and "old-out".
type project struct {
	release
	old, today cli
	// sharedCache is the repository to which it sent its layers.
	sharedCache string
}

func TestReleases(t *testing.T) {
	for _, r := range releases {
		t.Run(r.version, func(t *testing.T) {
			p := newProject(t, r)
			t.Run("verify", p.verify)
			t.Run("inspect", p.inspect)
			t.Run("publish", p.publish)
			t.Run("retire", p.retire)
			t.Run("scan", p.scan)
			t.Run("boot", p.boot)
			t.Run("lock", p.lock)
			t.Run("build", func(t *testing.T) {
				p.buildFromOldMirror(t)
				t.Run("diff", p.diff)
				t.Run("shared cache", p.buildFromOldSharedCache)
				t.Run("cache and outputs", p.buildOverOldState)
			})
		})
	}
}

func newProject(t *testing.T, r release) project {
	dir, err := os.MkdirTemp("/var/tmp", "nodebake-compat-") //nolint:usetesting // /tmp may be in memory, and images are large
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	p := project{release: r, old: cli{r.compile(t), dir}, today: cli{testenv.Path(t, "bin"), dir}}
	if got := p.old.run(t, "nodebake --version"); !strings.HasSuffix(got, " "+r.version+"\n") {
		t.Fatalf("commit %.7s is %s", r.commit, got)
	}
	registry, _ := fakeregistry.Distribution(t)
	p.sharedCache = registry + "/cache"

	env := []string{"NODEBAKE_CACHE=old-cache", "NODEBAKE_MIRROR=" + testenv.Path(t, ".tools/mirror"), "NODEBAKE_MIRROR_ONLY=1"}
	p.old.run(t, "nodebake keygen", env...)
	for _, name := range recipes {
		p.old.run(t, "nodebake mirror mirror "+name+".yaml", env...)
		// A build that replaces a disk keeps it as the spare, which the next one reads.
		p.old.run(t, "nodebake build "+name+".yaml -o old-out --format raw --set 'files[/etc/motd].content=earlier'", env...)
		p.old.run(t, "nodebake build "+name+".yaml -o old-out --cache-to "+p.sharedCache+records, env...)
		p.old.run(t, fmt.Sprintf("cp %s.lock %[1]s.old-lock", name))
	}
	return p
}

type check struct {
	Name, Detail string
	OK           bool
}

func passedChecks(t *testing.T, c cli, script string) (names []string) {
	t.Helper()
	for _, check := range decode[struct{ Checks []check }](t, c.run(t, script+" --json")).Checks {
		if !check.OK {
			t.Errorf("%s: %s: %s", script, check.Name, check.Detail)
		}
		names = append(names, check.Name)
	}
	return names
}

// verify requires that an old image pass, and not by being checked less.
func (p project) verify(t *testing.T) {
	for _, name := range outputs {
		script := "nodebake verify old-out/" + name
		if name == "sealed.raw" {
			script += " --cert secure-boot.crt"
		}
		was, now := passedChecks(t, p.old, script), passedChecks(t, p.today, script)
		if len(was) == 0 || slices.ContainsFunc(was, func(name string) bool { return !slices.Contains(now, name) }) {
			t.Errorf("%s got the checks %q, and gets %q", name, was, now)
		}
	}
	// Each offset is a shell expression.
	for _, c := range []struct{ offset, want string }{
		{`$(grep --byte-offset --only-matching --text --max-count=1 'A local file\.' changed.raw | cut -d: -f1)`, "/opt/site/index.txt"},
		{"1024 + 56", "partition table"},                       // the first partition's name
		{"$(stat -c %s changed.raw) - 500", "partition table"}, // the backup GPT header
		{"1048576 + 32 * 512 + 20", "boot records"},            // the first FAT
	} {
		r := p.today.try(t, `trap 'rm changed.raw' EXIT; cp --sparse=always old-out/node.raw changed.raw
			printf '\102' | dd of=changed.raw bs=1 seek=$((`+c.offset+`)) conv=notrunc status=none
			nodebake verify changed.raw`, "LC_ALL=C")
		if r.ExitCode != 1 || !strings.Contains(r.Stderr, c.want) {
			t.Errorf("with a changed byte at %s, want %q, got %v", c.offset, c.want, r)
		}
	}
}

// inspect requires that today's CLI read all that the release itself did.
func (p project) inspect(t *testing.T) {
	for _, name := range append([]string{"node.manifest.json", "sealed.manifest.json"}, outputs...) {
		script := "nodebake inspect --json old-out/" + name
		was, now := p.old.run(t, script), p.today.run(t, script)
		if !holds(decode[any](t, now), decode[any](t, was)) {
			t.Errorf("%s was\n%s\nand is\n%s", name, was, now)
		}
		if text := p.today.run(t, "nodebake inspect old-out/"+name); !strings.Contains(text, "nodebake "+p.version) {
			t.Errorf("%s does not name its release:\n%s", name, text)
		}
	}
}

func (p project) publish(t *testing.T) {
	for _, name := range []string{"node.raw", "sealed.raw"} {
		cloud := fakeaws.New(t)
		server := httptest.NewServer(cloud)
		t.Cleanup(server.Close)
		script := fmt.Sprintf("nodebake publish aws old-out/%s --json --region eu-west-1 --ec2-endpoint %s --ebs-endpoint %[2]s", name, server.URL)
		result := decode[publish.Result](t, p.today.run(t, script, fakeaws.Env()...))
		if len(cloud.Images) != 1 || cloud.Images[0].ID != result.ID || (result.Enrolled != nil) != (name == "sealed.raw") {
			t.Errorf("%s: got %+v, and the cloud has %d images", name, result, len(cloud.Images))
		}
	}
}

// boot runs today's checks against the old agent, in a network that has only loopback.
func (p project) boot(t *testing.T) {
	p.today.run(t, `unshare --net --map-root-user sh -c 'ip link set lo up && nodebake verify old-out/node.raw --boot --timeout 15m'`)
}

// lock requires that a lock gain what later releases added, and otherwise keep its bytes.
func (p project) lock(t *testing.T) {
	for _, name := range recipes {
		p.today.run(t, fmt.Sprintf("cp %s.old-lock new.lock; nodebake lock %[1]s.yaml --lock new.lock --cache lock-cache --mirror-only", name),
			"NODEBAKE_MIRROR="+testenv.Path(t, ".tools/mirror"))
		if len(p.gains) == 0 {
			p.today.run(t, "diff -u "+name+".old-lock new.lock")
		}
		var gained []string
		for _, change := range p.differences(t, name+".old-lock", "new.lock").Changes {
			if change.Kind != builder.Added {
				t.Errorf("%s: lock moved %+v", name, change)
			}
			gained = append(gained, change.Name)
		}
		if !slices.Equal(gained, p.gains) {
			t.Errorf("%s: the lock gained %q, want %q", name, gained, p.gains)
		}
	}
}

func (p project) differences(t *testing.T, from, to string) builder.Differences {
	t.Helper()
	return decode[builder.Differences](t, p.today.run(t, "nodebake diff --json "+from+" "+to))
}

// buildFromOldMirror fills "out" from an empty cache, the old locks and the old mirror alone.
func (p project) buildFromOldMirror(t *testing.T) {
	for _, name := range recipes {
		p.today.run(t, "nodebake build "+name+".yaml --locked --offline --mirror mirror --cache cache"+records)
		p.today.run(t, fmt.Sprintf("cmp %s.old-lock %[1]s.lock", name))
	}
	p.today.run(t, "nodebake verify out/node.raw")
}

// diff requires that the old and the new build of one lock compare in full, and differ in nothing that it pins.
func (p project) diff(t *testing.T) {
	pinned := []string{"system", "kernel", "kubernetes", "packages", "mounterPackages", "images", "downloads", "kernelArgs"}
	for _, name := range outputs {
		d := p.differences(t, "old-out/"+name, "out/"+name)
		for _, change := range d.Changes {
			program := change.Section == "components" && change.Name != "nodebake-agent"
			if program || slices.Contains(pinned, change.Section) {
				t.Errorf("%s: a pin moved: %+v", name, change)
			}
		}
		if !slices.ContainsFunc(d.Files, func(f builder.FileChange) bool { return filepath.Base(f.Path) == "nodebake-agent" }) {
			t.Errorf("%s: the agent is not among the files that differ: %+v; not compared: %+v", name, d.Files, d.NotCompared)
		}
	}
}

func (p project) buildFromOldSharedCache(t *testing.T) {
	p.today.run(t, "nodebake build writable.yaml --locked --mirror-only --mirror mirror --format raw --cache second-cache -o second --cache-from "+p.sharedCache)
	p.today.run(t, "cmp out/node.raw second/node.raw; rm -r second second-cache")
}

// buildOverOldState builds with the old cache into the old output directory, so it comes last.
func (p project) buildOverOldState(t *testing.T) {
	for _, name := range recipes {
		p.today.run(t, "nodebake build "+name+".yaml --locked --offline --mirror mirror --cache old-cache -o old-out"+records)
	}
	for _, name := range append([]string{"node.manifest.json", "node.spdx.json", "node.cdx.json", "sealed.manifest.json"}, outputs...) {
		p.today.run(t, fmt.Sprintf("cmp out/%s old-out/%[1]s", name))
	}
	if was, now := p.today.run(t, "ls out"), p.today.run(t, "ls old-out"); was != now {
		t.Errorf("a new directory has\n%sand the old one\n%s", was, now)
	}
	p.today.run(t, "cd old-out; sha256sum --check --strict SHA256SUMS")
	p.today.run(t, "nodebake cache info --cache old-cache")
}
