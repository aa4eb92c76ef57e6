//go:build bench && linux

package bench_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/testenv"
)

// mkosi is the peer for builds, in a Debian 13 root of its own.
type mkosi struct{ root, scratch, enter, version string }

func (b *bench) newMkosi(t *testing.T) mkosi {
	file := func(name string) string { return read(t, "mkosi/"+name) }
	m := mkosi{scratch: t.TempDir(), enter: file("enter.bash")}
	// With the kernel's version among the arguments, the peer is set up again when Debian has moved on.
	m.root = harness.Prepare(t, "mkosi", file("setup.bash"), m.enter, file("mkosi.conf"), file("esp.conf"), file("root.conf"),
		strings.Join(b.packages(), ","), b.stock.Manifest.Kernel) + "/root"
	m.version = strings.TrimSpace(testenv.Output(t, "unshare", m.args(m.scratch, "--version")...))
	return m
}

func (m mkosi) args(tree string, args ...string) []string {
	return harness.AsRoot(append([]string{"bash", "-euc", m.enter, "enter", m.root, m.scratch, tree, "mkosi"}, args...)...)
}

// build returns the seconds that mkosi takes for an image with the files in tree.
func (m mkosi) build(t *testing.T, tree string, incremental bool) float64 {
	t.Helper()
	// A first build is quicker if it saves nothing for the next; setup.bash has filled that cache.
	// It would also empty the cache, so it is shown another.
	args := []string{"--incremental=no", "--cache-directory=/srv/scratch/cache"}
	if incremental {
		args = []string{"--incremental=strict"} // "yes", and an error if the cache is not used
	}
	disk := m.scratch + "/out/image.raw"
	seconds, _ := timed(t, "unshare", m.args(tree, append(args, "--force", "build")...)...)

	// The peer must have done the whole job.
	if got, want := openRoot(t, disk).ask(t, "cat /etc/motd")[0], read(t, tree+"/etc/motd"); got != want {
		t.Fatalf("mkosi's image has the /etc/motd %q, not %q", got, want)
	}
	if listing := testenv.Output(t, "mdir", "-b", "-i", disk+"@@1M", "::EFI/BOOT"); !strings.Contains(listing, ".EFI") {
		t.Fatalf("mkosi's image has nothing to boot: %s", listing)
	}
	check(t, os.RemoveAll(m.scratch+"/out"))
	return seconds
}
