package ext4_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

const chunk = 512 * kib

// changedChunks counts the 512 KiB blocks in which two images differ, up to end.
func changedChunks(t *testing.T, a, b *os.File, end int64) (changed int) {
	t.Helper()
	bufA, bufB := make([]byte, chunk), make([]byte, chunk)
	for at := int64(0); at < end; at += chunk {
		if isHole(a, at) && isHole(b, at) {
			continue
		}
		n := min(chunk, end-at)
		must(a.ReadAt(bufA[:n], at))(t)
		must(b.ReadAt(bufB[:n], at))(t)
		if !bytes.Equal(bufA[:n], bufB[:n]) {
			changed++
		}
	}
	return changed
}

// isHole saves reading gigabytes of zeros.
func isHole(f *os.File, at int64) bool {
	next, err := f.Seek(at, unix.SEEK_DATA)
	return errors.Is(err, unix.ENXIO) || err == nil && next >= at+chunk
}

func TestSameInputSameBytes(t *testing.T) {
	groups := randomGroups(t, 7, 2000)
	a := write(t, groups, 0, ext4.Options{})
	// Where the content comes from must not matter either.
	for _, g := range groups {
		for _, e := range g.Entries {
			if e.Data.File != "" {
				e.Data = tree.Data{Bytes: must(e.ReadAll())(t), Holes: e.Data.Holes}
			}
		}
	}
	b := write(t, groups, 0, ext4.Options{})
	if changed := changedChunks(t, a, b, must(a.Stat())(t).Size()); changed != 0 {
		t.Errorf("%d blocks differ", changed)
	}
}

// nodeLike returns groups like a node's: a base, two more, the user's files and
// a last one. Each is over 1% of a 2 GiB disk, so none can move unnoticed.
func nodeLike() []tree.Group {
	r := seeded(1)
	pool := noise(r, 2*mib)
	file := func(p string, size int) *tree.Entry {
		return &tree.Entry{Path: p, Type: tree.File, Size: int64(size), Data: tree.Data{Bytes: pool[r.IntN(mib):][:size]}}
	}
	groups := append(rooted(tree.NewDir("/etc", 0o755)), make([]tree.Group, 4)...)
	for i := range groups {
		g := &groups[i]
		for d := range 60 {
			dir := fmt.Sprintf("/group%d-%d", i, d)
			g.Entries = append(g.Entries, new(tree.NewDir(dir, 0o755)), file(fmt.Sprintf("/etc/%d-%d", i, d), 100))
			if d%10 == 0 {
				g.Entries = append(g.Entries, file(dir+"/large", mib))
			}
			for f := range 40 {
				g.Entries = append(g.Entries, file(fmt.Sprintf("%s/%d", dir, f), r.IntN(16*kib)))
			}
		}
	}
	return groups
}

func TestBlocksAreStable(t *testing.T) {
	const size, late = 2 * gib, 3
	before := write(t, nodeLike(), size, ext4.Options{})
	insert := func(g []tree.Group, entries ...tree.Entry) {
		g[late].Entries = slices.Insert(g[late].Entries, 1, pointers(entries...)...)
	}
	for name, change := range map[string]func([]tree.Group){
		"change a file": func(g []tree.Group) {
			*g[late].Entries[1] = tree.NewFile(g[late].Entries[1].Path, 0o644, noise(seeded(2), 5000))
		},
		"add a file":    func(g []tree.Group) { insert(g, tree.NewFile("/etc/motd", 0o644, []byte("hello"))) },
		"remove a file": func(g []tree.Group) { g[late].Entries = slices.Delete(g[late].Entries, 1, 2) },
		"replace the base's file": func(g []tree.Group) {
			g[0].Entries[4].Shadowed = true
			insert(g, tree.NewFile(g[0].Entries[4].Path, 0o644, []byte("smaller")))
		},
		"outgrow the base's directory": func(g []tree.Group) {
			insert(g, numbered(20, tree.NewFile(fmt.Sprintf("/group0-0/%0250d", 0), 0o644, nil))...)
		},
		"give the base's directory an xattr": func(g []tree.Group) {
			g[0].Entries[1].Xattrs = []tree.Xattr{{Name: "user.a", Value: make([]byte, kib)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			groups := nodeLike()
			change(groups)
			changed := changedChunks(t, before, write(t, groups, size, ext4.Options{UUID: [16]byte{2}}), size)
			t.Logf("%d of %d blocks changed", changed, size/chunk)
			if changed == 0 || changed > size/chunk*6/1000 {
				t.Error("want some, and at most 0.6%")
			}
		})
	}
}

func TestSizeMovesNothing(t *testing.T) {
	groups := randomGroups(t, 8, 0)
	a, b := write(t, groups, 2*gib, ext4.Options{}), write(t, groups, 70*gib, ext4.Options{})
	// The first two block groups have the content, and a superblock each.
	if changed := changedChunks(t, a, b, 256*mib); changed != 2 {
		t.Errorf("%d blocks changed", changed)
	}
}

// manyGroups returns 1,000 groups of a directory and some files, and then a large one.
func manyGroups(files, size int) []tree.Group {
	groups, content := rooted(), noise(seeded(3), size)
	for i := range 1000 {
		entries := []tree.Entry{tree.NewDir(fmt.Sprint("/", i), 0o755)}
		for f := range files {
			entries = append(entries, tree.Entry{Path: fmt.Sprintf("/%d/%d", i, f), Type: tree.File, Size: int64(size),
				Data: tree.Data{Bytes: content}})
		}
		groups = append(groups, tree.Group{Entries: pointers(entries...)})
	}
	return append(groups, tree.Group{Entries: pointers(tree.NewFile("/large", 0o644, noise(seeded(4), 20*mib)))})
}

func TestSmallGroupsTakeLittleRoom(t *testing.T) {
	for _, c := range []struct {
		files, size int
		most        int64
	}{{1, 10, 384 * mib}, {10, 10, 512 * mib}, {1, 400 * kib, 640 * mib}} {
		if got := must(ext4.Plan(manyGroups(c.files, c.size)))(t).MinSize(); got > c.most {
			t.Errorf("groups of %d files of %d bytes need %d MiB, want at most %d", c.files, c.size, got/mib, c.most/mib)
		}
	}
}

func TestBlocksAreStableAmongSmallGroups(t *testing.T) {
	const size = 512 * mib
	before := write(t, manyGroups(1, 10), size, ext4.Options{})
	for name, c := range map[string]struct {
		group, size, most int
	}{
		"an early one grows a lot": {10, 400 * kib, 6},
		"one grows a little":       {100, 9 * kib, 6},
		"one outgrows its area":    {900, 20 * kib, 12},
	} {
		groups := manyGroups(1, 10)
		file := groups[c.group].Entries[1]
		*file = tree.NewFile(file.Path, 0, noise(seeded(5), c.size))
		if changed := changedChunks(t, before, write(t, groups, size, ext4.Options{}), size); changed == 0 || changed > c.most {
			t.Errorf("%s: %d blocks changed, want 1 to %d", name, changed, c.most)
		}
	}
}
