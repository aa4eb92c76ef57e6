//go:build slow

package ext4_test

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

func TestMillionFiles(t *testing.T) {
	groups := rooted(numbered(1_000_000, tree.NewFile("/a-file-with-a-name-of-some-length-", 0o644, nil))...)
	l := must(ext4.Plan(groups))(t)
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	runtime.KeepAlive(l)
	t.Logf("entries and layout take %d MiB", m.HeapAlloc/mib)
	if m.HeapAlloc > 600*mib {
		t.Error("that is too much")
	}
	image := write(t, groups, 0, ext4.Options{})
	wantIn(t, run(t, "e2fsck", "-n", image.Name()), " 1000011/")
	// Among so many names some share a hash across the end of a block, which debugfs marks.
	wantIn(t, debugfs(t, image.Name(), "htree /")[0], "(**)")
	compareWithReader(t, open(t, image), expect(groups))
}

func TestDenseFileOver4GiB(t *testing.T) {
	const size = 4*gib + 100*mib + 1
	e := sparseFile(t, "/f", size, 0, 2*gib, 4*gib, size-1)
	e.Data.Holes = nil
	image := write(t, rooted(e), 0, ext4.Options{})
	wantIn(t, debugfs(t, image.Name(), "stat /f")[0], fmt.Sprint("Size: ", size), "(ETB0)")
	source := must(e.Open())(t)
	defer source.Close()
	f := must(open(t, image).Open("/f"))(t)
	want, got := make([]byte, mib), make([]byte, mib)
	for at := int64(0); at < size; at += mib {
		n := min(mib, size-at)
		must(io.ReadFull(source, want[:n]))(t)
		must(io.ReadFull(f, got[:n]))(t)
		if !bytes.Equal(got[:n], want[:n]) {
			t.Fatalf("wrong content in the MiB at %d", at)
		}
	}
}
