package tree

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/cache"
)

func archive(t testing.TB, headers ...tar.Header) *bytes.Reader {
	t.Helper()
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, h := range headers {
		if h.Typeflag == 0 {
			h.Typeflag, h.Size = tar.TypeReg, int64(len(h.Name))
		}
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write([]byte(h.Name)[:h.Size])
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(buf.Bytes())
}

func paths(t *Tree) string {
	var all []string
	for _, e := range t.Entries {
		if e.Type == File {
			all = append(all, e.Path)
		}
	}
	return strings.Join(all, " ")
}

func TestNothingInAnArchiveLeavesItsTree(t *testing.T) {
	symlink := func(name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
	}
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeLink, Linkname: target}
	}
	for name, test := range map[string]struct {
		members       []tar.Header
		want, wantErr string
	}{
		"absolute name":     {members: []tar.Header{{Name: "/etc/passwd"}}, want: "/opt/x/etc/passwd"},
		"absolute symlink":  {members: []tar.Header{symlink("l", "/etc"), {Name: "l/passwd"}}, want: "/opt/x/etc/passwd"},
		"climbing symlink":  {members: []tar.Header{symlink("l", "../../../etc"), {Name: "l/passwd"}}, want: "/opt/x/etc/passwd"},
		"file over symlink": {members: []tar.Header{symlink("l", "/etc/passwd"), {Name: "l"}}, want: "/opt/x/l"},
		"climbing name":     {members: []tar.Header{{Name: "a/../../etc/passwd"}}, wantErr: "outside the archive"},
		"climbing link":     {members: []tar.Header{link("l", "../etc/passwd")}, wantErr: "outside the archive"},
		"link to the host":  {members: []tar.Header{link("l", "/etc/passwd")}, wantErr: "not in the same archive"},
		"symlink loop":      {members: []tar.Header{symlink("l", "l"), {Name: "l/x"}}, wantErr: "too many levels"},
	} {
		b := NewBuilder()
		err := b.AddTar(t.Context(), archive(t, test.members...))
		if test.wantErr != "" {
			if err == nil || !strings.Contains(err.Error(), test.wantErr) {
				t.Errorf("%s: got the error %v, want %q", name, err, test.wantErr)
			}
		} else if got := paths(b.Tree().Under("/opt/x")); err != nil || got != test.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, test.want)
		}
	}
}

func TestZip(t *testing.T) {
	zipped := func(name string) error {
		var buf bytes.Buffer
		w := zip.NewWriter(&buf)
		f, _ := w.Create(name)
		_, _ = f.Write([]byte("x"))
		_ = w.Close()
		b := NewBuilder()
		if err := b.AddZip(t.Context(), bytes.NewReader(buf.Bytes()), int64(buf.Len())); err != nil {
			return err
		}
		if e := b.Find(name); e == nil || e.Mode != 0o644 || e.Size != 1 {
			t.Errorf("%s is %+v", name, e)
		}
		return nil
	}
	if err := zipped("dir/file"); err != nil {
		t.Error(err)
	}
	if zipped("../file") == nil {
		t.Error("a name that climbs out was accepted")
	}
}

func TestHardLinkOutlivesItsTarget(t *testing.T) {
	b := NewBuilder()
	err := b.AddTar(t.Context(), archive(t, tar.Header{Name: "./a"}, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "a"},
		tar.Header{Name: "a"}))
	a, _ := b.Find("/a").ReadAll()
	linked, _ := b.Find("/b").ReadAll()
	if err != nil || string(a) != "a" || string(linked) != "./a" || b.Find("/a").LinkID != 0 {
		t.Errorf("a holds %q and b %q, %v", a, linked, err)
	}
}

func TestCached(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	content := append(append([]byte("start"), make([]byte, 3<<20)...), "end"...)
	get := func(dir string, wantHit bool) *Tree {
		t.Helper()
		c, err := cache.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		got, hit, err := Cached(t.Context(), c, "key", func(b *Builder) error {
			return errors.Join(b.AddFile(Entry{Path: "/sparse", ModTime: &Time{0}}, bytes.NewReader(content)),
				b.AddFile(Entry{Path: "/zeros"}, bytes.NewReader(make([]byte, BlockSize))))
		})
		if err != nil || hit != wantHit {
			t.Fatalf("hit is %t, want %t; %v", hit, wantHit, err)
		}
		if read, err := got.Entries[1].ReadAll(); err != nil || !bytes.Equal(read, content) {
			t.Fatalf("read %d bytes, %v", len(read), err)
		}
		return got
	}
	built := get(dir, false)
	if want := []Span{{BlockSize, 3<<20 - BlockSize}}; !reflect.DeepEqual(built.Entries[1].Data.Holes, want) {
		t.Errorf("holes are %v, want %v", built.Entries[1].Data.Holes, want)
	}
	if err := os.Rename(dir, dir+"-moved"); err != nil {
		t.Fatal(err)
	}
	dir += "-moved"
	loaded := get(dir, true)
	if Digest(loaded) != Digest(built) {
		t.Errorf("loaded %+v, built %+v", loaded, built)
	}
	data := loaded.Entries[1].Data.File
	for _, corrupt := range []string{data, filepath.Join(filepath.Dir(data), indexFile)} {
		if err := os.Truncate(corrupt, 100); err != nil {
			t.Fatal(err)
		}
		get(dir, false)
	}
}

func TestTruncatedArchiveIsNotCached(t *testing.T) {
	c, err := cache.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	cut := make([]byte, 512+2)
	_, _ = archive(t, tar.Header{Name: "longer"}).Read(cut)
	_, _, err = Cached(t.Context(), c, "key", func(b *Builder) error { return b.AddTar(t.Context(), bytes.NewReader(cut)) })
	if kept, _ := os.ReadDir(c.Path("trees")); err == nil || len(kept) > 0 {
		t.Errorf("got %v, and the cache holds %v", err, kept)
	}
}

func layer(t *testing.T, name string, replace bool, entries ...Entry) Layer {
	t.Helper()
	b := NewBuilder()
	if err := b.AddAll(entries...); err != nil {
		t.Fatal(err)
	}
	return Layer{Name: name, Tree: b.Tree(), Replace: replace}
}

func baseLayer(t *testing.T) Layer {
	return layer(t, "base", false, NewDir("/tmp", 0o1777), NewFile("/usr/bin/sh", 0o755, nil), NewSymlink("/bin", "usr/bin"),
		NewFile("/etc/passwd", 0o644, []byte("ops:x:1001:1001::/:/bin/sh\n")), NewFile("/etc/group", 0o644, []byte("staff:x:50:\n")))
}

func TestMerge(t *testing.T) {
	v, err := Merge(baseLayer(t),
		layer(t, "more", false, NewDir("/bin", 0o700), NewFile("/bin/tool", 0o755, nil),
			Entry{Path: "/tmp/x", Type: File, User: "ops", Group: "staff"}),
		layer(t, "files", true, NewFile("/bin/sh", 0o700, []byte("new"))),
		layer(t, "run", true, Entry{Path: "/usr/bin/tool", Type: Deleted}),
	)
	if err != nil {
		t.Fatal(err)
	}
	x := v.Stat("/tmp/x")
	got := fmt.Sprintf("%s %o %o %d:%d %s", v.Lstat("/bin").Type, v.Stat("/bin").Mode, v.Stat("/tmp").Mode, x.UID, x.GID,
		paths(v.Tree()))
	if want := "symlink 755 1777 1001:50 /etc/group /etc/passwd /tmp/x /usr/bin/sh"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	var shadowed []string
	for _, g := range v.Groups() {
		for _, e := range g.Entries {
			if e.Shadowed {
				shadowed = append(shadowed, g.Name+e.Path)
			}
		}
	}
	if got := strings.Join(shadowed, " "); got != "base/usr/bin/sh more/usr/bin/tool" {
		t.Errorf("shadowed: %s", got)
	}
}

func TestMergeFailures(t *testing.T) {
	for want, over := range map[string]Layer{
		"cni: /bin/sh: base already has a file there": layer(t, "cni", false, NewFile("/bin/sh", 0o755, nil)),
		"files: /etc: a file cannot replace":          layer(t, "files", true, NewFile("/etc", 0o644, nil)),
		"files: /tmp: a file cannot replace":          layer(t, "files", true, NewFile("/tmp", 0o644, nil)),
		"write /bin/NAME":                             layer(t, "files", true, NewFile("/bin", 0o644, nil)),
		"files: /etc/passwd: base already has a file": layer(t, "files", true, NewFile("/etc/passwd/x", 0o644, nil)),
		`/x: the image has no user "nobody"`:          layer(t, "files", true, Entry{Path: "/x", Type: File, User: "nobody"}),
	} {
		if _, err := Merge(baseLayer(t), over); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestZipNameEncodings(t *testing.T) {
	for want, h := range map[string]zip.FileHeader{
		"café":      {Name: "caf\x82"},
		"caf├⌐":     {Name: "café"}, // valid UTF-8, but not flagged as that
		"flagged é": {Name: "flagged é", Flags: zipUTF8},
		"unix \x82": {Name: "unix \x82", CreatorVersion: zipUnix << 8},
	} {
		if got := zipName(&zip.File{FileHeader: h}); got != want {
			t.Errorf("%q gives %q, want %q", h.Name, got, want)
		}
	}
}
