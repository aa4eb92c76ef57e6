package ext4_test

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

func TestRandomTrees(t *testing.T) {
	for seed, c := range []struct {
		crowd int
		size  int64
	}{{0, 0}, {40, 2 * gib}, {3000, 9*gib + 12345}, {100_000, 0}} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			groups := randomGroups(t, uint64(seed), c.crowd)
			image := write(t, groups, c.size, ext4.Options{})
			compare(t, image, groups)
			if c.crowd == 100_000 {
				wantIn(t, debugfs(t, image.Name(), "htree /crowd")[0], "Indirect levels: 1")
			}
		})
	}
}

func wantIn(t *testing.T, out string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(out, part) {
			t.Errorf("%q is not in:\n%.2000s", part, out)
		}
	}
}

func TestSuperblock(t *testing.T) {
	o := ext4.Options{UUID: [16]byte{0: 0xab, 15: 0xcd}, Label: "sixteen-bytes-ok"}
	image := write(t, rooted(), 2*gib, o)
	out := strings.Join(strings.Fields(run(t, "dumpe2fs", "-h", image.Name())), " ")
	wantIn(t, out, "volume name: sixteen-bytes-ok", "UUID: ab000000-0000-0000-0000-0000000000cd", "state: clean",
		"features: has_journal ext_attr dir_index filetype meta_bg extent 64bit flex_bg metadata_csum_seed "+
			"sparse_super large_file huge_file dir_nlink extra_isize metadata_csum Filesystem",
		"Block count: 524288", "Total journal size: 64M", "Journal start: 0")
	fsys := open(t, image)
	wantIn(t, out, fmt.Sprintf("Free blocks: %d ", (fsys.Size()-fsys.Used())/tree.BlockSize))
	if fsys.Size() != 2*gib {
		t.Errorf("read the size %d", fsys.Size())
	}
}

func TestSizesAroundBlockGroups(t *testing.T) {
	for _, blocks := range []int64{2 << 15, 2<<15 + 1, 2<<15 + 640, 2<<15 + 641, 3<<15 + 700, 63<<15 + 700, 64 << 15,
		64<<15 + 700, 66 << 15} {
		write(t, rooted(), blocks*tree.BlockSize, ext4.Options{})
	}
}

func TestCopiesOfTheSuperblockRescue(t *testing.T) {
	groups := rooted(tree.NewFile("/a", 0o644, []byte("kept")))
	image := write(t, groups, 9*gib, ext4.Options{})
	must(image.WriteAt(make([]byte, 2*tree.BlockSize), 0))(t)
	// Exit status 1 says that something was repaired, which the checks below confirm.
	out, err := tool(t, "e2fsck", "-fy", "-b", "32768", "-B", "4096", image.Name()).CombinedOutput()
	if err != nil && err.Error() != "exit status 1" {
		t.Fatalf("%v: %s", err, out)
	}
	fsck(t, image.Name())
	compare(t, image, groups)
}

func TestWritesOnlyItsPartition(t *testing.T) {
	groups := randomGroups(t, 5, 0)
	l := must(ext4.Plan(groups))(t)
	disk := emptyFile(t, l.MinSize()+2*mib)
	guard := bytes.Repeat([]byte{0xff}, mib)
	ends := []int64{0, mib + l.MinSize()}
	for _, at := range ends {
		must(disk.WriteAt(guard, at))(t)
	}
	check(t, l.Write(t.Context(), disk, mib, l.MinSize(), ext4.Options{UUID: [16]byte{1}}, nil))
	for _, at := range ends {
		if !bytes.Equal(must(io.ReadAll(io.NewSectionReader(disk, at, mib)))(t), guard) {
			t.Errorf("the MiB at %d changed", at)
		}
	}
	fsck(t, fmt.Sprintf("%s?offset=%d", disk.Name(), mib))
	compareWithReader(t, must(ext4.Open(io.NewSectionReader(disk, mib, l.MinSize())))(t), expect(groups))
}

func TestGrowsTo2TiB(t *testing.T) {
	t.Parallel()
	groups := randomGroups(t, 6, 500)
	image := write(t, groups, 2*gib-3*mib, ext4.Options{})
	run(t, "resize2fs", image.Name(), "2T")
	fsck(t, image.Name())
	if size := open(t, image).Size(); size != 2048*gib {
		t.Errorf("grew to %d bytes", size)
	}
	compareWithReader(t, open(t, image), expect(groups))
}

func TestHardLinksShareOneInode(t *testing.T) {
	e := tree.NewFile("", 0o755, noise(seeded(1), 10*mib))
	e.LinkID = 1
	var names []tree.Entry
	for i := range 50 {
		e.Path = fmt.Sprint("/name", i)
		names = append(names, e)
	}
	image := write(t, rooted(names...), gib, ext4.Options{})
	out := debugfs(t, image.Name(), "stat /name0", "stat /name49")
	wantIn(t, out[0], "Links: 50 ", "Blockcount: 20480")
	if out[0] != out[1] {
		t.Errorf("two names differ:\n%s\n%s", out[0], out[1])
	}
	if used := open(t, image).Used() - must(ext4.Plan(rooted()))(t).Used(gib); used != 10*mib {
		t.Errorf("the names take %d bytes", used)
	}
}

func numbered(n int, e tree.Entry) []tree.Entry {
	entries := make([]tree.Entry, n)
	for i := range entries {
		entries[i] = e
		entries[i].Path += strconv.Itoa(i)
	}
	return entries
}

func TestLinkCountsAtTheirLimit(t *testing.T) {
	t.Parallel()
	image := write(t, rooted(slices.Concat(
		numbered(65000, tree.Entry{Path: "/link", Type: tree.File, LinkID: 1}),
		numbered(64998, tree.NewDir("/directory", 0o755)), // with ".", ".." and lost+found's, 65001
	)...), 0, ext4.Options{})
	out := debugfs(t, image.Name(), "stat /link7", "stat /")
	wantIn(t, out[0], "Links: 65000 ")
	wantIn(t, out[1], "Links: 1 ")
}

func TestDirectoriesAroundOneBlock(t *testing.T) {
	var entries []tree.Entry
	for n := 336; n < 344; n++ { // of 12 bytes each
		dir := fmt.Sprint("/", n)
		entries = append(append(entries, tree.NewDir(dir, 0o755)), numbered(n, tree.NewFile(dir+"/", 0o644, nil))...)
	}
	compare(t, write(t, rooted(entries...), 0, ext4.Options{}), rooted(entries...))
}

func TestXattrs(t *testing.T) {
	many := make([]tree.Xattr, 150)
	for i := range many {
		many[i] = tree.Xattr{Name: fmt.Sprintf("user.%03d", i), Value: noise(seeded(1), 40)}
	}
	for name, c := range map[string]struct {
		xattrs       []tree.Xattr
		block, inode bool
	}{
		"capability": {xattrs: []tree.Xattr{{Name: "security.capability", Value: []byte(netRaw)}}},
		"small and 1 KiB": {xattrs: []tree.Xattr{{Name: "user.a", Value: []byte("b")},
			{Name: "user.big", Value: noise(seeded(1), kib)}}, block: true},
		"a full block": {xattrs: []tree.Xattr{{Name: "user.a", Value: noise(seeded(1), 4040)}}, block: true},
		"a byte more":  {xattrs: []tree.Xattr{{Name: "user.a", Value: noise(seeded(1), 4041)}}, inode: true},
		"64 KiB":       {xattrs: []tree.Xattr{{Name: "trusted.a", Value: noise(seeded(1), 64*kib)}}, inode: true},
		"many":         {xattrs: many, block: true, inode: true},
	} {
		t.Run(name, func(t *testing.T) {
			groups := rooted(withXattrs(tree.NewFile("/f", 0o755, []byte("x")), c.xattrs...))
			image := write(t, groups, 0, ext4.Options{})
			compare(t, image, groups)
			out := debugfs(t, image.Name(), "stat /f", "features")
			block, inode := !strings.Contains(out[0], "File ACL: 0"), strings.Contains(out[1], "ea_inode")
			if block != c.block || inode != c.inode {
				t.Errorf("a block is used: %t, ea_inode is on: %t", block, inode)
			}
		})
	}
}

func TestSparseFileOver4GiB(t *testing.T) {
	const size = 9*gib + 5
	offsets := []int64{tree.BlockSize, 4*gib - tree.BlockSize, 4 * gib, 9 * gib}
	e := sparseFile(t, "/sparse", size, offsets...)
	image := write(t, rooted(e, sparseFile(t, "/nothing", 5*gib)), 0, ext4.Options{})
	wantIn(t, debugfs(t, image.Name(), "stat /sparse")[0], fmt.Sprint("Size: ", size), "Blockcount: 32")

	f := must(open(t, image).Open("/sparse"))(t)
	if !slices.Equal(f.Holes(), e.Data.Holes) {
		t.Errorf("holes are %v, want %v", f.Holes(), e.Data.Holes)
	}
	for _, offset := range offsets {
		want := noise(seeded(uint64(offset)), int(min(tree.BlockSize, size-offset)))
		out := debugfs(t, image.Name(), fmt.Sprint("bmap /sparse ", offset/tree.BlockSize))[0]
		block := must(strconv.ParseInt(strings.TrimSpace(out), 10, 64))(t)
		for _, r := range []io.Reader{io.NewSectionReader(image, block*tree.BlockSize, int64(len(want))),
			io.NewSectionReader(f, offset, tree.BlockSize)} {
			if !bytes.Equal(must(io.ReadAll(r))(t), want) {
				t.Errorf("wrong content at %d", offset)
			}
		}
	}
}

func TestDeepExtentTrees(t *testing.T) {
	for extents, depth := range map[int]string{4: "0", 5: "1", 4 * 340: "1", 4*340 + 1: "2"} {
		groups := rooted(sparseFile(t, "/f", int64(extents)*2*tree.BlockSize, everyOtherBlock(extents)...))
		image := write(t, groups, 0, ext4.Options{})
		compare(t, image, groups)
		out := debugfs(t, image.Name(), "extents /f")[0]
		if !regexp.MustCompile(`(?m)^ 0/ ` + depth + ` `).MatchString(out) {
			t.Errorf("%d extents should have depth %s:\n%.300s", extents, depth, out)
		}
	}
}

func TestFileAcrossBlockGroups(t *testing.T) {
	t.Parallel()
	e := sparseFile(t, "/f", 130*mib, 0, 122*mib, 123*mib, 130*mib-tree.BlockSize)
	e.Data.Holes = nil
	groups := rooted(e, tree.NewFile("/g", 0o644, []byte("after")))
	compare(t, write(t, groups, 0, ext4.Options{}), groups)
}

func TestTimesOutOfRangeAreClamped(t *testing.T) {
	early, late := tree.NewDir("/early", 0o755), tree.NewDir("/late", 0o755)
	early.ModTime, late.ModTime = &tree.Time{Unix: -1 << 40}, &tree.Time{Unix: 1 << 40}
	out := debugfs(t, write(t, rooted(early, late), 0, ext4.Options{}).Name(), "stat /early", "stat /late")
	wantIn(t, out[0], "Dec 13 20:45:52 1901")
	wantIn(t, out[1], "May 10 22:38:55 2446")
}

func TestGivenLostAndFoundIsKept(t *testing.T) {
	groups := rooted(tree.NewDir("/lost+found", 0o750), tree.NewFile("/lost+found/a", 0o600, []byte("a")))
	compare(t, write(t, groups, 0, ext4.Options{}), groups)
}
