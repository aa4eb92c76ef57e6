//go:build bench && linux

package bench_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
)

const writablePeer = "the same with a writable root"

// sealed compares rebuilds of a sealed and signed image with those of a writable one. The boot group compares their boots.
func (b *bench) sealed(t *testing.T) {
	// Each has a cache of its own, which keeps one spare disk.
	writable, sealed := b.newProject(t, t.TempDir()), b.newProject(t, t.TempDir())
	if r := harness.Nodebake(t, sealed.dir, "keygen"); r.ExitCode != 0 {
		t.Fatal(r)
	}
	const signed = "secureBoot: {key: secure-boot.key, cert: secure-boot.crt}\n"
	copyDownloads(t, b.cache, writable.cache)
	writable.build(t, b.recipe)
	link(t, writable.cache+"/.", sealed.cache)
	// The first two rebuilds have no spare disk to patch yet.
	for edit := range 2 + 3**rounds {
		recipe := withFile(b.recipe, fmt.Sprintln("edit", edit))
		var ours, theirs float64
		alternate(edit,
			func() { ours = sealed.build(t, recipe+signed, "--set", "disk.mode=sealed").seconds },
			func() { theirs = writable.build(t, recipe).seconds })
		if edit >= 2 {
			b.record(t, row{name: "Sealed and signed: rebuild after changing a file", peer: writablePeer, unit: "s", limit: 1.5, target: "at most 1.5"}, ours, theirs)
		}
	}
	for _, p := range []project{writable, sealed} {
		check(t, os.RemoveAll(p.dir))
		check(t, os.RemoveAll(p.cache))
	}
}
