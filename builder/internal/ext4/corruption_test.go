package ext4_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/cache"
)

func TestCorruptDataFailsTheWrite(t *testing.T) {
	c := must(cache.Open(t.TempDir()))(t)
	defer c.Close()
	files := must(tree.Temporary(c, func(b *tree.Builder) error {
		for i, size := range []int{9*mib + 5, 100, 4 * kib, 5000} {
			check(t, b.AddFile(tree.Entry{Path: fmt.Sprint("/", i)}, bytes.NewReader(noise(seeded(1), size))))
		}
		return nil
	}))(t).Entries[1:]
	l := must(ext4.Plan(rooted(files...)))(t)
	data := must(os.OpenFile(files[0].Data.File, os.O_RDWR, 0))(t)
	defer data.Close()
	flip := func(at int64) {
		var b [1]byte
		must(data.ReadAt(b[:], at))(t)
		must(data.WriteAt([]byte{b[0] ^ 1}, at))(t)
	}
	disk := emptyFile(t, gib)
	for how, to := range map[string]io.WriterAt{"by the kernel": disk, "by plain writes": struct{ io.WriterAt }{disk}} {
		// Neighbours are copied in one go, so the padding after the second file counts too.
		for _, c := range []struct {
			file int
			at   int64
		}{{0, 0}, {0, 8*mib + 1}, {0, 9*mib + 4}, {1, 99}, {1, 100}, {2, 4*kib - 1}, {3, 4999}} {
			flip(files[c.file].Data.Offset + c.at)
			err := l.Write(t.Context(), to, 0, gib, ext4.Options{}, nil)
			if !cache.IsCorrupt(err) {
				t.Errorf("%s, with %+v flipped: got %v", how, c, err)
			}
			wantIn(t, fmt.Sprint(err), "copy "+files[c.file].Path+":")
			flip(files[c.file].Data.Offset + c.at)
		}
		check(t, l.Write(t.Context(), to, 0, gib, ext4.Options{}, nil))
	}
}
