//go:build bench && linux

package bench_test

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// cross compares a first build of the stock worker for arm64 with one for amd64, on an amd64 host.
func (b *bench) cross(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		b.note("The group cross needs an amd64 host, so it has no rows.")
		return
	}
	recipe := strings.Replace(b.recipe, "arch: amd64", "arch: arm64", 1)
	image := harness.Build(t, recipe)
	if image.Manifest.Arch != "arm64" {
		t.Fatalf("the cross build made an image for %s", image.Manifest.Arch)
	}
	const lockFile = "nodebake.arm64.lock"
	lock := read(t, filepath.Join(image.Raw, "../..", lockFile))
	first := func(recipe string) built {
		p := b.newProject(t, t.TempDir())
		defer p.remove(t)
		copyDownloads(t, testenv.Path(t, ".tools/cache"), p.cache)
		write(t, filepath.Join(p.dir, lockFile), lock)
		return p.build(t, recipe, "--locked")
	}
	const name, peer = "First build for arm64, downloads cached", "the same for amd64"
	for round := range *rounds {
		var cross, native built
		alternate(round, func() { cross = first(recipe) }, func() { native = first(b.recipe) })
		b.record(t, atMost(name, peer, 6), cross.seconds, native.seconds)
		b.record(t, row{name: name + ", CPU time", peer: peer, unit: "s"}, cross.cpuSeconds, native.cpuSeconds)
	}
	b.note("The build for arm64 includes unpacking the emulator and its tools.")
}
