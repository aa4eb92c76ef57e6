package ext4_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/nodebake/nodebake/builder/internal/ext4"
	"github.com/nodebake/nodebake/internal/build/tree"
)

func TestPlanRefuses(t *testing.T) {
	file := tree.NewFile("/f", 0o644, nil)
	xattr := func(e tree.Entry, name string, value []byte) []tree.Group {
		return rooted(withXattrs(e, tree.Xattr{Name: name, Value: value}))
	}
	holes := func(h ...tree.Span) []tree.Group {
		return rooted(tree.Entry{Path: "/f", Type: tree.File, Size: 16 * kib, Data: tree.Data{File: "x", Holes: h}})
	}
	var longNames []tree.Xattr
	for i := range 20 {
		longNames = append(longNames, tree.Xattr{Name: fmt.Sprintf("user.%0250d", i), Value: []byte("v")})
	}
	for _, c := range []struct {
		path, cause string
		groups      []tree.Group
	}{
		{"", "root directory", nil},
		{"/", "must be a directory", []tree.Group{{Entries: pointers(tree.NewFile("/", 0, nil))}}},
		{"/lost+found", "must be a directory", rooted(tree.NewSymlink("/lost+found", "x"))},
		{"/f", "twice", rooted(file, file)},
		{"/f", "twice", rooted(tree.NewDir("/f", 0), tree.NewDir("/f", 0))},
		{"/f/g", "no group has a directory", rooted(file, tree.NewDir("/f/g", 0))},
		{"/a/../f", "clean", rooted(tree.NewDir("/a/../f", 0))},
		{"/nnn", "longer than 255", rooted(tree.NewDir("/"+strings.Repeat("n", 256), 0))},
		{"/f", "deletion", rooted(tree.Entry{Path: "/f", Type: tree.Deleted})},
		{"/f", "mode", rooted(tree.NewDir("/f", 0o40755))},
		{"/f", "target", rooted(tree.NewSymlink("/f", strings.Repeat("t", 4096)))},
		{"/f", "4096:0", rooted(tree.Entry{Path: "/f", Type: tree.CharDevice, Major: 4096})},
		{"/f", "16 TiB", rooted(tree.Entry{Path: "/f", Type: tree.File, Size: 1 << 44, Data: tree.Data{File: "x"}})},
		{"/f", "content has 0", rooted(tree.Entry{Path: "/f", Type: tree.File, Size: 1})},
		{"/f", "hole", holes(tree.Span{Offset: 1, Length: 4 * kib})},
		{"/f", "hole", holes(tree.Span{Offset: 8 * kib, Length: 12 * kib})},
		{"/f", "hole", holes(tree.Span{Length: 8 * kib}, tree.Span{Offset: 4 * kib, Length: 4 * kib})},
		{"/f65000", "hard links", rooted(numbered(65001, tree.Entry{Path: "/f", Type: tree.File, LinkID: 1})...)},
		{"/f", "hard links", rooted(tree.Entry{Path: "/f", Type: tree.Dir, LinkID: 1})},
		{"/f", "65537 bytes", xattr(file, "user.a", make([]byte, 64*kib+1))},
		{"/f", "at most 255", xattr(file, "user."+strings.Repeat("n", 251), nil)},
		{"/f", "namespace", xattr(file, "com.apple.provenance", nil)},
		{"/f", "for itself", xattr(file, "system.data", nil)},
		{"/f", "not a POSIX ACL", xattr(file, "system.posix_acl_access", []byte("u::rw-"))},
		{"/f", "lacks", xattr(file, "system.posix_acl_access", acl()[:20])},
		{"/f", "out of order", xattr(file, "system.posix_acl_access", append(acl(), acl()[4:]...))},
		{"/f", "short symlink", xattr(tree.NewSymlink("/f", "x"), "trusted.a", make([]byte, 8*kib))},
		{"/f", "twice", rooted(withXattrs(file, tree.Xattr{Name: "user.a"}, tree.Xattr{Name: "user.a"}))},
		{"/f", "20 xattrs", rooted(withXattrs(file, longNames...))},
	} {
		_, err := ext4.Plan(c.groups)
		wantIn(t, fmt.Sprint(err), c.path, c.cause)
	}
}

func TestShadowedEntriesNeedNotBeStorable(t *testing.T) {
	groups := rooted(tree.Entry{Path: "/f", Type: tree.CharDevice, Major: 4096, Shadowed: true})
	compare(t, write(t, groups, 0, ext4.Options{}), groups)
}

func TestWriteRefuses(t *testing.T) {
	l := must(ext4.Plan(rooted()))(t)
	f := emptyFile(t, gib)
	wantIn(t, fmt.Sprint(l.Write(t.Context(), f, 0, l.MinSize()-1, ext4.Options{}, nil)), "larger disk")
	wantIn(t, fmt.Sprint(l.Write(t.Context(), f, 0, 1<<46, ext4.Options{}, nil)), "smaller disk")
	wantIn(t, fmt.Sprint(l.Write(t.Context(), f, 0, gib, ext4.Options{Label: "seventeen-bytes-!"}, nil)), "label")
}

func TestBadSourceNamesTheFile(t *testing.T) {
	source := emptyFile(t, 4*kib+99)
	var entries []tree.Entry
	for i, p := range []string{"/whole", "/short", "/gone"} {
		entries = append(entries, tree.Entry{Path: p, Type: tree.File, Size: 100,
			Data: tree.Data{File: source.Name(), Offset: int64(i) * 4 * kib}})
	}
	l := must(ext4.Plan(rooted(entries...)))(t)
	fails := func(cause error, path string) {
		t.Helper()
		err := l.Write(t.Context(), emptyFile(t, gib), 0, gib, ext4.Options{}, nil)
		if !errors.Is(err, cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %v about %s", err, cause, path)
		}
	}
	fails(io.ErrUnexpectedEOF, "/short")
	check(t, os.Remove(source.Name()))
	fails(fs.ErrNotExist, "/whole")
}

func TestFullDisk(t *testing.T) {
	full := must(os.OpenFile("/dev/full", os.O_WRONLY, 0))(t)
	defer full.Close()
	// The large file is copied before any other write is due.
	large := sparseFile(t, "/large", 260*mib)
	large.Data.Holes = nil
	for _, groups := range [][]tree.Group{rooted(), rooted(large)} {
		if err := must(ext4.Plan(groups))(t).Write(t.Context(), full, 0, gib, ext4.Options{}, nil); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v", err)
		}
	}
}

func TestCancelStopsWithinAFile(t *testing.T) {
	large := sparseFile(t, "/large", gib)
	large.Data.Holes = nil
	for _, e := range []tree.Entry{large, tree.NewFile("/held", 0o644, make([]byte, 20*mib))} {
		ctx, cancel := context.WithCancel(t.Context())
		var written int64
		err := must(ext4.Plan(rooted(e)))(t).Write(ctx, emptyFile(t, 2*gib), 0, 2*gib, ext4.Options{}, func(n int64) {
			written += n
			cancel()
		})
		cancel()
		if !errors.Is(err, context.Canceled) || written > 8*mib {
			t.Errorf("%s: got %v after %d bytes", e.Path, err, written)
		}
	}
}
