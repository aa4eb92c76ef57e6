//go:build bench && linux

package bench_test

import (
	"fmt"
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
			b.record(t, atMost("Sealed and signed: rebuild after changing a file", writablePeer, 1.5), ours, theirs)
		}
	}
	writable.remove(t)
	sealed.remove(t)
}
