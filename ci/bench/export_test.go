//go:build bench && linux

package bench_test

import (
	"os"
	"strings"
	"testing"
)

// streamOptimized is also the OVA's peer, which is spared the digest and the archive.
const streamOptimized = "qemu-img convert -f raw -O vmdk -o subformat=streamOptimized"

// export converts the stock worker's disk. The peers read it from the page cache, as nodebake does.
func (b *bench) export(t *testing.T) {
	dir := t.TempDir()
	raw, out := dir+"/disk.raw", dir+"/converted"
	link(t, b.stock.Raw, raw)
	// This build fills the cache.
	p := b.newProject(t, b.cache)
	p.build(t, b.recipe)
	for round := range *rounds {
		for _, f := range []struct {
			format, peer string
			files        []string
		}{
			{"vhd", "qemu-img convert -f raw -O vpc -o subformat=fixed,force_size", []string{raw, out}},
			{"qcow2", "qemu-img convert -f raw -O qcow2", []string{raw, out}},
			{"vmdk", streamOptimized, []string{raw, out}},
			{"ova", streamOptimized, []string{raw, out}},
			{"gce", "tar --format=oldgnu -S -I pigz -c", []string{"-f", out, "-C", dir, "disk.raw"}},
			{"raw.zst", "zstd -T0", []string{"-o", out, raw}},
		} {
			var seconds, size, plain, flushed float64
			alternate(round, func() {
				check(t, os.RemoveAll(p.dir+"/out"))
				for _, file := range p.build(t, b.recipe, "--format", f.format).Files {
					if file.Format == f.format {
						seconds, size = file.Seconds, float64(file.Size)
					}
				}
				if seconds == 0 {
					t.Fatalf("nodebake reports no time for %s", f.format)
				}
			}, func() {
				argv := append(strings.Fields(f.peer), f.files...)
				plain, flushed = timedPeer(t, out, argv[0], argv[1:]...)
			})
			peer := "`" + f.peer + "`"
			b.record(t, atMost("Export "+f.format, peer, 1), seconds, plain)
			b.record(t, row{name: "Export " + f.format, peer: "the same and `sync`", unit: "s"}, seconds, flushed)
			b.record(t, row{name: "Size of " + f.format, peer: "the same", unit: "MB", limit: 1.05, target: "at most 1.05"}, size/mb, float64(sizeOf(t, out))/mb)
			check(t, os.Remove(out))
		}
	}
	b.note("An export's time is what `nodebake build --json` reports for that file.")
}
