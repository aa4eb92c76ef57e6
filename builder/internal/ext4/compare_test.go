package ext4_test

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

// expected is what a file system must hold at a path.
type expected struct {
	*tree.Entry
	first string // the first name of its inode
	links *int
}

func expect(groups []tree.Group) map[string]expected {
	lost := tree.NewDir("/lost+found", 0o700)
	want := map[string]expected{lost.Path: {&lost, lost.Path, new(0)}}
	for _, g := range groups {
		linked := map[uint32]expected{}
		for _, e := range g.Entries {
			if !e.Shadowed {
				x, ok := linked[e.LinkID]
				if !ok || e.LinkID == 0 {
					x = expected{e, e.Path, new(0)}
					linked[e.LinkID] = x
				}
				want[e.Path] = x
			}
		}
	}
	for p, x := range want {
		*x.links++
		if x.Type == tree.Dir {
			*x.links++
			if p != "/" {
				*want[path.Dir(p)].links++
			}
		}
	}
	return want
}

func describe(e *tree.Entry) string {
	return fmt.Sprintf("%s %04o %d:%d time %d size %d device %d:%d target %q xattrs %x",
		e.Type, e.Mode, e.UID, e.GID, e.Seconds(), e.Size, e.Major, e.Minor, e.Target, e.Xattrs)
}

// compareWithReader compares a file system with want, and returns the inode of each path.
func compareWithReader(t *testing.T, fsys *ext4.FS, want map[string]expected) map[string]uint32 {
	t.Helper()
	inodes := map[string]uint32{}
	check(t, fsys.Walk(t.Context(), "/", func(got *ext4.Info) error {
		inodes[got.Path] = got.Inode
		x, ok := want[got.Path]
		if !ok {
			return fmt.Errorf("%q should not be there", got.Path)
		}
		if a, b := describe(&got.Entry), describe(x.Entry); a != b || got.Links != *x.links {
			return fmt.Errorf("%q has %d links and is\n%.500s\nwant %d and\n%.500s", got.Path, got.Links, a, *x.links, b)
		}
		if got.Size > 0 && !bytes.Equal(must(fsys.ReadFile(got.Path))(t), must(x.ReadAll())(t)) {
			return fmt.Errorf("%q has the wrong content", got.Path)
		}
		return nil
	}))
	for p, x := range want {
		if inodes[p] == 0 || inodes[p] != inodes[x.first] {
			t.Fatalf("%q has inode %d, and its first name has %d", p, inodes[p], inodes[x.first])
		}
	}
	return inodes
}

// compareWithDebugfs compares an image with want. It names inodes by number,
// since debugfs cannot quote every name, and has the listings confirm the numbers.
func compareWithDebugfs(t *testing.T, image string, want map[string]expected, inodes map[string]uint32) {
	t.Helper()
	var commands []string
	var checks []func(out string) bool
	ask := func(matches func(string) bool, format string, args ...any) {
		commands, checks = append(commands, fmt.Sprintf(format, args...)), append(checks, matches)
	}
	scratch := t.TempDir()
	holds := func(content []byte) (file string, matches func(string) bool) {
		file = filepath.Join(scratch, strconv.Itoa(len(commands)))
		return file, func(string) bool { return bytes.Equal(must(os.ReadFile(file))(t), content) }
	}
	listings := map[string][]string{}
	for p, x := range want {
		if p != "/" {
			listings[path.Dir(p)] = append(listings[path.Dir(p)], listingLine(path.Base(p), inodes[p], x.Entry))
		}
	}
	for p, x := range want {
		inode := inodes[p]
		if x.Type == tree.Dir {
			lines := []string{listingLine(".", inode, x.Entry), listingLine("..", inodes[path.Dir(p)], want[path.Dir(p)].Entry)}
			lines = append(lines, listings[p]...)
			ask(func(out string) bool { return sameListing(out, lines) }, "ls -p <%d>", inode)
		}
		if p != x.first || path.Dir(p) == "/crowd" {
			continue
		}
		ask(func(out string) bool { return sameStat(out, x) }, "stat <%d>", inode)
		if x.Type == tree.File {
			file, matches := holds(must(x.ReadAll())(t))
			ask(matches, "dump <%d> %s", inode, file)
		} else if len(x.Target) >= 60 {
			file, matches := holds([]byte(x.Target))
			ask(matches, "dump <%d> %s", inode, file)
		}
		for _, a := range x.Xattrs {
			value := a.Value
			if strings.HasPrefix(a.Name, "system.posix_acl") {
				// For entries that name nobody, debugfs gives 0 where Linux gives -1.
				value = bytes.ReplaceAll(value, []byte{0xff, 0xff, 0xff, 0xff}, make([]byte, 4))
			}
			file, matches := holds(value)
			ask(matches, "ea_get -f %s <%d> %s", file, inode, a.Name)
		}
	}
	for i, out := range debugfs(t, image, commands...) {
		if !checks[i](out) {
			t.Fatalf("debugfs disagrees on %s:\n%.2000s", commands[i], out)
		}
	}
}

func listingLine(name string, inode uint32, e *tree.Entry) string {
	kinds := map[tree.Type]uint32{
		tree.FIFO: 0o1, tree.CharDevice: 0o2, tree.Dir: 0o4, tree.BlockDevice: 0o6, tree.File: 0o10, tree.Symlink: 0o12,
	}
	size := strconv.FormatInt(e.Size+int64(len(e.Target)), 10)
	if e.Type == tree.Dir {
		size = ""
	}
	return fmt.Sprintf("/%d/%06o/%d/%d/%s/%s/", inode, kinds[e.Type]<<12|e.Mode, int32(e.UID), int32(e.GID), name, size)
}

func sameListing(out string, want []string) bool {
	got := slices.DeleteFunc(strings.Split(out, "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "/0/") })
	slices.Sort(got)
	slices.Sort(want)
	return slices.Equal(got, want)
}

var xattrLine = regexp.MustCompile(`(?m)^  \S.* \(\d+\)`)

func sameStat(out string, x expected) bool {
	var low, extra uint32
	_, mtime, _ := strings.Cut(out, " mtime: ")
	if _, err := fmt.Sscanf(mtime, "0x%x:%x", &low, &extra); err != nil || int64(int32(low))+int64(extra)<<32 != x.Seconds() {
		return false
	}
	parts := []string{fmt.Sprintf("Links: %d ", *x.links)}
	if x.Type == tree.CharDevice || x.Type == tree.BlockDevice {
		parts = append(parts, fmt.Sprintf("number: %02d:%02d ", x.Major, x.Minor))
	}
	if x.Type == tree.Symlink && len(x.Target) < 60 {
		parts = append(parts, `Fast link dest: "`+x.Target+`"`)
	}
	xattrs := xattrLine.FindAllString(out, -1)
	return len(xattrs) == len(x.Xattrs) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(out, part) })
}

func compare(t *testing.T, image *os.File, groups []tree.Group) {
	t.Helper()
	want := expect(groups)
	compareWithDebugfs(t, image.Name(), want, compareWithReader(t, open(t, image), want))
}
