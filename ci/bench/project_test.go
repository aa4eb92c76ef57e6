//go:build bench && linux

package bench_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// project is a directory in which nodebake builds.
type project struct{ dir, cache, mirror string }

// newProject starts with the stock worker's lock, so that every build has the same packages.
func (b *bench) newProject(t *testing.T, cache string) project {
	p := project{dir: t.TempDir(), cache: cache, mirror: b.mirror}
	write(t, p.lock(), b.lock)
	return p
}

func (p project) lock() string { return p.dir + "/nodebake.lock" }
func (p project) raw() string  { return p.dir + "/out/worker.raw" }

func (p project) remove(t *testing.T) {
	check(t, os.RemoveAll(p.dir))
	check(t, os.RemoveAll(p.cache))
}

// built is how a build went.
type built struct {
	seconds, cpuSeconds, peakMB float64

	DiskUsed int64
	Files    []struct {
		Format  string
		Size    int64
		Seconds float64
	}
}

func (p project) build(t *testing.T, recipe string, flags ...string) built {
	t.Helper()
	// A recipe that is the same keeps its time too.
	write(t, p.dir+"/next.yaml", recipe)
	testenv.Output(t, "sh", "-c", `cd "$0"; cmp -s next.yaml nodebake.yaml || mv next.yaml nodebake.yaml`, p.dir)
	// Unlike this process, GNU time passes no memory of its own on to its child's account.
	args := []string{"-f", "%M %U %S", "-o", p.dir + "/peak", testenv.Path(t, "bin/nodebake"), "build", p.dir + "/nodebake.yaml",
		"--json", "--offline", "--output", p.dir + "/out", "--cache", p.cache, "--mirror", p.mirror}
	seconds, out := timed(t, "time", append(args, flags...)...)
	var kib, user, system float64
	_, err := fmt.Sscan(read(t, p.dir+"/peak"), &kib, &user, &system)
	check(t, err)
	result := built{seconds: seconds, cpuSeconds: user + system, peakMB: kib * 1024 / mb}
	check(t, json.Unmarshal([]byte(out), &result))
	return result
}

// copyDownloads makes a cache that has another's downloads, and none of its layers.
func copyDownloads(t *testing.T, from, to string) {
	t.Helper()
	found, _ := filepath.Glob(from + "/*/blobs")
	if len(found) == 0 {
		t.Fatalf("%s has no directory of downloads", from)
	}
	for _, dir := range found {
		link(t, dir, to+strings.TrimPrefix(dir, from))
	}
}

// withFile adds a small file to a recipe.
func withFile(recipe, content string) string {
	return recipe + fmt.Sprintf("\nfiles: [{path: /etc/motd, content: %q}]\n", content)
}

// withImages adds OCI layouts to a recipe.
func withImages(recipe string, layouts ...string) string {
	recipe += "\nimages:\n"
	for i, dir := range layouts {
		recipe += fmt.Sprintf("  - {ref: registry.test/app%d:1, from: %q}\n", i, dir)
	}
	return recipe
}

// withOlderKubernetes changes a recipe's Kubernetes version.
func withOlderKubernetes(t *testing.T, recipe string) string {
	t.Helper()
	before, after, found := strings.Cut(recipe, "version: "+harness.Kubernetes)
	if !found {
		t.Fatalf("the stock worker does not have Kubernetes %s", harness.Kubernetes)
	}
	return before + "version: " + harness.OlderKubernetes + after
}

// packages returns the names of the stock worker's packages that Debian has.
func (b *bench) packages() []string {
	var names []string
	for _, p := range b.stock.Manifest.Packages {
		// The kernel comes by its package without a version in the name.
		if !strings.HasPrefix(p.Name, "nodebake-") && p.Name != "linux-image-"+b.stock.Manifest.Kernel {
			names = append(names, p.Name)
		}
	}
	return names
}
