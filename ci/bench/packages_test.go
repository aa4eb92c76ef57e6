//go:build bench && linux

package bench_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/cache"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// changedPackages compares a rebuild after each change of a package with a first build of the same lock, which must give the same disk.
func (b *bench) changedPackages(t *testing.T) {
	const added = "rsync"
	recipe := strings.Replace(b.recipe, "\nbase:\n", "\nbase:\n  packages: ["+added+"]\n", 1)
	image := harness.Build(t, recipe)
	lock, err := manifests.ParseLock([]byte(read(t, filepath.Join(image.Raw, "../../nodebake.lock"))))
	check(t, err)
	downloads := t.TempDir()
	copyDownloads(t, testenv.Path(t, ".tools/cache"), downloads)

	// Each change is on top of the one before.
	edits := []edit{{name: "A package added (" + added + ")", lock: marshal(t, lock)}}
	for _, update := range []struct{ name, pkg string }{
		{"The kernel updated", "linux-image-" + image.Manifest.Kernel},
		{"A library updated (curl)", "libcurl4t64"},
		{"A library that packages' scripts run, updated (OpenSSL)", "libssl3t64"},
	} {
		updateSource(t, lock, update.pkg, downloads)
		edits = append(edits, edit{name: update.name, lock: marshal(t, lock)})
	}
	newProject := func() project {
		p := b.newProject(t, t.TempDir())
		copyDownloads(t, downloads, p.cache)
		return p
	}
	for round := range *rounds {
		warm := newProject()
		warm.build(t, withFile(b.recipe, "Hello\n"), "--locked")
		warm.build(t, b.recipe, "--locked")
		for _, e := range edits {
			cold := newProject()
			write(t, warm.lock(), e.lock)
			write(t, cold.lock(), e.lock)
			var ours, first float64
			alternate(round,
				func() { ours = warm.build(t, recipe, "--locked").seconds },
				func() { first = cold.build(t, recipe, "--locked").seconds })
			testenv.Output(t, "cmp", warm.raw(), cold.raw())
			b.record(t, faster(e.name, "a first build", 4), ours, first)
			cold.remove(t)
		}
		warm.remove(t)
	}
	b.note("An update is the same packages with a higher version, in which every library and module differs. " +
		"The project has been built twice before, so there is a spare disk. Each rebuild gave the same bytes as its first build.")
}

// updateSource pins a newer version of a package, and of the others of its source, and puts their files into a cache.
func updateSource(t *testing.T, lock *manifests.Lock, name, cacheDir string) {
	c, err := cache.Open(cacheDir)
	check(t, err)
	defer c.Close()
	pins := lock.Base.Packages
	source := pins[slices.IndexFunc(pins, func(p manifests.LockedPackage) bool { return p.Name == name })].Source
	for i, p := range pins {
		if p.Source != source {
			continue
		}
		dir := kept(t, "newer", p.SHA256, func(dir string) {
			harness.NewerPackage(t, c.Path(cache.Blobs, p.SHA256), dir+"/deb", p.Version, "xz")
		})
		blob, err := c.Put(strings.NewReader(read(t, dir+"/deb")))
		check(t, err)
		pins[i].Version, pins[i].SHA256, pins[i].Size = harness.NewerVersion(p.Version), blob.SHA256, blob.Size
	}
}

func marshal(t *testing.T, lock *manifests.Lock) string {
	data, err := lock.Marshal()
	check(t, err)
	return string(data)
}
