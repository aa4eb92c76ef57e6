//go:build bench && linux

package bench_test

import (
	"os"
	"testing"

	"github.com/nodebake/nodebake/internal/spec/paths"
)

// edit is one state of the image, as each contender is given it.
type edit struct{ name, recipe, lock, tree string }

// edits returns the first image and then four changes, each on top of the one before.
func (b *bench) edits(t *testing.T) []edit {
	recipe := func(motd string, seed int) string {
		return withImages(withFile(b.recipe, motd), imageSpec{Seed: seed, Files: 1000, Bytes: 50e6}.layout(t))
	}
	edits := []edit{
		{recipe: recipe("Hello\n", 1)},
		// Only from the second rebuild on has nodebake an old disk to write over.
		{name: "a file, the first time", recipe: recipe("Good day\n", 1)},
		{name: "a file", recipe: recipe("Welcome\n", 1)},
		{name: "an image", recipe: recipe("Welcome\n", 2)},
		{name: "the Kubernetes version", recipe: withOlderKubernetes(t, recipe("Welcome\n", 2))},
	}
	// These builds also put every download into the cache.
	p := b.newProject(t, b.cache)
	defer os.RemoveAll(p.dir)
	for i := range edits {
		e := &edits[i]
		p.build(t, e.recipe)
		e.lock, e.tree = read(t, p.lock()), t.TempDir()
		check(t, os.Chmod(e.tree, 0o755))
		openRoot(t, p.raw()).extract(t, e.tree, append([]string{"/etc/motd", paths.KubernetesDir, paths.Mounter, paths.MounterRoot, imageStore}, runtimeDirs...)...)
	}
	return edits
}

func (b *bench) build(t *testing.T) {
	peer, edits := b.newMkosi(t), b.edits(t)
	for round := range *rounds {
		b.rebuilds(t, round, peer, edits, false)
		b.rebuilds(t, round, peer, edits, true)
	}
	b.note("The builds are of the stock worker with one small file and a container image of 50 MB, which changes in full.")
	b.note("%s is handed the mounter's root, the unpacked images and its initrd ready-made; nodebake's times include making them. "+
		"`ci/bench/mkosi/mkosi.conf` has its settings.", peer.version)
}

// rebuilds measures a first build, and then each edit. With cold, it empties the page cache before each contender.
func (b *bench) rebuilds(t *testing.T, round int, peer mkosi, edits []edit, cold bool) {
	// With a new cache, no change has been seen before.
	p := b.newProject(t, t.TempDir())
	defer p.remove(t)
	copyDownloads(t, b.cache, p.cache)
	prepare, suffix := func() {}, ""
	if cold {
		prepare, suffix = func() { dropPageCache(t) }, ", cold page cache"
	}
	var ours, theirs float64
	for i, e := range edits {
		write(t, p.lock(), e.lock)
		if cold && i == 0 {
			p.build(t, e.recipe, "--locked")
			continue
		}
		alternate(round,
			func() { prepare(); ours = p.build(t, e.recipe, "--locked").seconds },
			func() { prepare(); theirs = peer.build(t, e.tree, i > 0) })
		if i == 0 {
			b.record(t, faster("First build, downloads cached", "mkosi", 3.5), ours, theirs)
			continue
		}
		name := "Rebuild after changing " + e.name + suffix
		b.record(t, faster(name, "mkosi, incremental", 10), ours, theirs)
		prepare()
		_, copied := timedPeer(t, p.dir+"/copy", "cp", "--sparse=always", p.raw(), p.dir+"/copy")
		check(t, os.Remove(p.dir+"/copy"))
		b.record(t, atMost(name, "`cp` and `sync`", 1.5), ours, copied)
	}
	if !cold {
		// mkosi cannot tell that nothing has changed: it does the work of its last build again.
		b.record(t, faster("Nothing changed, no network", "mkosi, incremental", 50), p.build(t, edits[len(edits)-1].recipe).seconds, theirs)
	}
}
