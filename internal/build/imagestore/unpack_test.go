package imagestore

import (
	"archive/tar"
	"fmt"
	"strings"
	"testing"
	"time"

	ggcr "github.com/google/go-containerregistry/pkg/v1"

	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func describe(e *tree.Entry, root string) string {
	s := fmt.Sprintf("%s %s %o %d:%d", strings.TrimPrefix(e.Path, root), e.Type, e.Mode, e.UID, e.GID)
	switch e.Type {
	case tree.File:
		s += fmt.Sprintf(" %q", fakeregistry.Must(e.ReadAll()))
	case tree.Symlink:
		s += " " + e.Target
	case tree.CharDevice, tree.BlockDevice:
		s += fmt.Sprintf(" %d,%d", e.Major, e.Minor)
	}
	for _, x := range e.Xattrs {
		s += fmt.Sprintf(" %s=%s", x.Name, x.Value)
	}
	return s
}

func snapshotRoot(id int) string { return fmt.Sprintf("%s/%d/fs", snapshotsDir, id) }

// listing describes what a snapshot holds.
func (s store) listing(id int) string {
	var lines []string
	s.Walk(snapshotRoot(id), func(e *tree.Entry) { lines = append(lines, describe(e, snapshotRoot(id))) })
	return strings.Join(lines[1:], "\n")
}

func special(kind byte, name string, major, minor int64) fakeregistry.Member {
	return fakeregistry.Member{Header: tar.Header{Typeflag: kind, Name: name, Mode: 0o600, Devmajor: major, Devminor: minor}}
}

// capability is cap_net_bind_service=ep.
const capability = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

type unpackCase struct {
	name   string
	layers [][]fakeregistry.Member
	top    []string
}

func (c unpackCase) image() ggcr.Image {
	var layers []ggcr.Layer
	for i, members := range c.layers {
		layers = append(layers, []func(...fakeregistry.Member) ggcr.Layer{fakeregistry.Gzip, fakeregistry.Zstd, fakeregistry.Plain}[i%3](members...))
	}
	return amd64(layers...)
}

func unpackCases() []unpackCase {
	setuid := fakeregistry.File("su", "x").Owner(70000, 4_000_000_000).Xattrs("security.capability", capability)
	setuid.Mode = 0o6755
	large := strings.Repeat("v", 1024)
	return []unpackCase{{
		name:   "whiteout",
		layers: [][]fakeregistry.Member{{fakeregistry.File("base", "")}, {fakeregistry.File("x", "x")}, {fakeregistry.File(".wh.x", "")}},
		top:    []string{"/x character device 0 0:0 0,0"},
	}, {
		name:   "the bottom layer has no whiteouts",
		layers: [][]fakeregistry.Member{{fakeregistry.File("a", ""), fakeregistry.File(".wh.a", ""), fakeregistry.File("d/.wh.b", ""), fakeregistry.File("e/.wh..wh..opq", "")}},
		top:    []string{"/d directory 755 0:0", "/e directory 755 0:0"},
	}, {
		name: "opaque directories, whether the directory comes before, after or never",
		layers: [][]fakeregistry.Member{{fakeregistry.Dir("c", 0o711).Xattrs("user.c", "1")}, {
			fakeregistry.Dir("a", 0o700), fakeregistry.File("a/.wh..wh..opq", ""), fakeregistry.File("b/.wh..wh..opq", ""), fakeregistry.Dir("b", 0o750), fakeregistry.File("c/.wh..wh..opq", ""),
		}},
		top: []string{
			"/a directory 700 0:0 trusted.overlay.opaque=y", "/b directory 750 0:0 trusted.overlay.opaque=y", "/c directory 711 0:0 trusted.overlay.opaque=y user.c=1",
		},
	}, {
		name:   "a file after its whiteout",
		layers: [][]fakeregistry.Member{{fakeregistry.File("a", "old")}, {fakeregistry.File(".wh.a", ""), fakeregistry.File("a", "new")}},
		top:    []string{`/a file 644 0:0 "new"`},
	}, {
		name:   "a whiteout spares its own layer",
		layers: [][]fakeregistry.Member{{fakeregistry.File("d/old", "")}, {fakeregistry.File("a", "new"), fakeregistry.Dir("d", 0o755), fakeregistry.File(".wh.a", ""), fakeregistry.File(".wh.d", "")}},
		top:    []string{`/a file 644 0:0 "new"`, "/d directory 755 0:0 trusted.overlay.opaque=y"},
	}, {
		name: "missing parents come from the nearest layer, but not its opacity",
		layers: [][]fakeregistry.Member{
			{fakeregistry.Dir("tmp", 0o1777), fakeregistry.Dir("home", 0o755), fakeregistry.Dir("home/me", 0o777), fakeregistry.Dir("gone", 0o700)},
			{fakeregistry.Dir("home/me", 0o750).Owner(1000, 100).Xattrs("user.a", "1"), fakeregistry.File("home/me/.wh..wh..opq", ""), fakeregistry.File(".wh.gone", "")},
			{},
			{fakeregistry.File("tmp/x", ""), fakeregistry.File("home/me/new/y", ""), fakeregistry.File("gone/z", "")},
		},
		top: []string{
			"/gone directory 755 0:0", `/gone/z file 644 0:0 ""`,
			"/home directory 755 0:0", "/home/me directory 750 1000:100 user.a=1", "/home/me/new directory 755 0:0", `/home/me/new/y file 644 0:0 ""`,
			"/tmp directory 1777 0:0", `/tmp/x file 644 0:0 ""`,
		},
	}, {
		name:   "a parent that is a symlink below becomes a directory",
		layers: [][]fakeregistry.Member{{fakeregistry.Dir("usr/lib", 0o750), fakeregistry.Symlink("lib", "usr/lib")}, {fakeregistry.File("lib/a", "")}},
		top:    []string{"/lib directory 750 0:0", `/lib/a file 644 0:0 ""`},
	}, {
		name: "symlinks in the layer lead no further than its root",
		layers: [][]fakeregistry.Member{{fakeregistry.Dir("etc", 0o750)}, {
			fakeregistry.Symlink("abs", "/etc"), fakeregistry.Symlink("up", "../../../.."), fakeregistry.File("abs/a", ""), fakeregistry.File("up/b", ""), fakeregistry.File("up/etc/.wh.c", ""), fakeregistry.File("/d", ""),
		}},
		top: []string{
			"/abs symlink 777 0:0 /etc", `/b file 644 0:0 ""`, `/d file 644 0:0 ""`,
			"/etc directory 750 0:0", `/etc/a file 644 0:0 ""`, "/etc/c character device 0 0:0 0,0", "/up symlink 777 0:0 ../../../..",
		},
	}, {
		name: "xattrs",
		layers: [][]fakeregistry.Member{{
			fakeregistry.File("a", "").Xattrs("user.small", "1", "user.large", large, "com.apple.provenance", "x"),
			fakeregistry.Dir("d", 0o755).Xattrs("trusted.overlay.opaque", "y", "trusted.overlay.redirect", "/etc"),
			fakeregistry.Symlink("l", "a").Xattrs("user.a", "1"), setuid,
		}},
		top: []string{
			`/a file 644 0:0 "" user.large=` + large + " user.small=1", "/d directory 755 0:0", "/l symlink 777 0:0 a",
			`/su file 6755 70000:4000000000 "x" security.capability=` + capability,
		},
	}, {
		name:   "devices, and a root that is ignored",
		layers: [][]fakeregistry.Member{{fakeregistry.Dir("./", 0o700).Owner(5, 5), special(tar.TypeBlock, "b", 259, 300), special(tar.TypeChar, "c", 1, 3), special(tar.TypeFifo, "p", 0, 0)}},
		top:    []string{"/b block device 600 0:0 259,300", "/c character device 600 0:0 1,3", "/p named pipe 600 0:0"},
	}, {
		name:   "a replaced file leaves its hard link behind",
		layers: [][]fakeregistry.Member{{fakeregistry.File("a", "old"), fakeregistry.Link("b", "./a"), fakeregistry.File("a", "new")}},
		top:    []string{`/a file 644 0:0 "new"`, `/b file 644 0:0 "old"`},
	}}
}

func TestUnpack(t *testing.T) {
	for _, c := range unpackCases() {
		t.Run(c.name, func(t *testing.T) {
			img := open(t, "app", c.image())
			for _, workers := range []int{1, 8} {
				s := mustBuild(t, Options{Workers: workers}, img)
				if got, want := s.listing(len(c.layers)), strings.Join(c.top, "\n"); got != want {
					t.Errorf("with %d workers the top layer holds\n%s\nwant\n%s", workers, got, want)
				}
				if got := describe(s.Stat(snapshotRoot(1)), snapshotRoot(1)); got != " directory 755 0:0" {
					t.Errorf("the root is a%s", got)
				}
			}
		})
	}
}

func TestTimes(t *testing.T) {
	at := func(m fakeregistry.Member, seconds int64) fakeregistry.Member {
		m.ModTime = time.Unix(seconds, 0)
		return m
	}
	s := mustBuild(t, Options{}, open(t, "app", amd64(
		fakeregistry.Gzip(at(fakeregistry.Dir("d", 0o755), 100)),
		fakeregistry.Gzip(at(fakeregistry.File("d/zero", ""), 0), at(fakeregistry.File("d/early", ""), -5), at(fakeregistry.File("new/late", ""), 5_000_000_000)),
	)))
	for p, want := range map[string]int64{"/d": 100, "/d/zero": 0, "/d/early": 0, "/new": tree.Epoch, "/new/late": 5_000_000_000} {
		if got := s.Stat(snapshotRoot(2) + p).Seconds(); got != want {
			t.Errorf("%s has the time %d, want %d", p, got, want)
		}
	}
}

func TestFiftyHardLinks(t *testing.T) {
	const size = 10 << 20
	members := []fakeregistry.Member{fakeregistry.File("0", strings.Repeat("x", size))}
	for i := 1; i < 50; i++ {
		members = append(members, fakeregistry.Link(fmt.Sprint(i), "0"))
	}
	s := mustBuild(t, Options{}, open(t, "app", amd64(fakeregistry.Gzip(members...))))
	names := s.ReadDir(snapshotRoot(1))
	if len(names) != 50 || s.parts[0].Tree.Size() != size {
		t.Fatalf("%d names hold %d bytes", len(names), s.parts[0].Tree.Size())
	}
	for _, e := range names {
		if e.LinkID == 0 || e.LinkID != names[0].LinkID || e.Size != size {
			t.Errorf("%s is link %d, with %d bytes", e.Path, e.LinkID, e.Size)
		}
	}
}

func TestBadLayers(t *testing.T) {
	for want, members := range map[string][]fakeregistry.Member{
		`"../../2/fs/x" points outside`:     {fakeregistry.File("../../2/fs/x", "")},
		`"a/../../.wh.x" points outside`:    {fakeregistry.File("a/../../.wh.x", "")},
		`"../../../metadata.db" points out`: {fakeregistry.Link("db", "../../../metadata.db")},
		`".wh..." is a whiteout of no file`: {fakeregistry.File(".wh...", "")},
		`"d/.wh." is a whiteout of no file`: {fakeregistry.File("d/.wh.", "")},
		"/lower, which is not in the same":  {fakeregistry.Link("upper", "lower")},
		"/a is a file, not a directory":     {fakeregistry.File("a", ""), fakeregistry.File("a/b", "")},
		"too many levels of symbolic links": {fakeregistry.Symlink("a", "a"), fakeregistry.File("a/b", "")},
	} {
		bad := fakeregistry.Gzip(members...)
		_, err := build(t.Context(), fakeregistry.Cache(t, t.TempDir()), Options{}, open(t, "example.test/app:1", amd64(fakeregistry.Gzip(fakeregistry.File("lower", "")), bad)))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "example.test/app:1: layer "+fakeregistry.Digest(bad)) {
			t.Errorf("got %v, want the image, the layer and %s", err, want)
		}
	}
}
