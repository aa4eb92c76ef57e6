package layers

import (
	"archive/tar"
	"archive/zip"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
)

func TestFiles(t *testing.T) {
	archive := fakeregistry.Tar(fakeregistry.Dir("./", 0o700), fakeregistry.Dir("bin", 0o700), fakeregistry.File("bin/tool", "tool").Owner(1000, 1000),
		fakeregistry.Member{Header: tar.Header{Name: "opt/pipe", Typeflag: tar.TypeFifo, Mode: 0o600}})
	b := testBaker(t, `files:
- {path: /etc/resolv.conf, content: mine, mode: 600, owner: "ops:50"}
- {path: /root/sub/early, content: ""}
- {path: /root, from: conf, owner: ops, rewriteRegistry: {old.example: new.example, old.example/team: team.example}}
- {path: /bin/script, from: conf/sub/script}
- {path: /, from: tool.tar, extract: true}
`, map[string]string{
		"conf/pod.yaml":   `old.example/a "old.example/team/b" my.old.example/c https://old.example/d old.example.org/e`,
		"conf/sub/script": "#!", "tool.tar": string(archive),
	})
	s := stackOf(t, "base", tree.NewDir("/root", 0o700), tree.NewDir("/usr/bin", 0o755), tree.NewSymlink("/bin", "usr/bin"),
		text("/etc/passwd", "ops:x:1001:1001"), tree.NewSymlink("/etc/resolv.conf", "/etc/passwd"))
	for _, f := range b.fileEntries() {
		var err error
		s, err = b.push(t.Context(), s, b.fileStep(f))
		must(t, err)
	}
	view, err := tree.Merge(s.layers()...)
	must(t, err)
	var got []string
	view.Walk("/", func(e *tree.Entry) {
		content, _ := e.ReadAll()
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %o %d:%d %s%s", e.Path, e.Mode, e.UID, e.GID, e.Target, content)))
	})
	want := `/ 755 0:0
/bin 777 0:0 usr/bin
/etc 755 0:0
/etc/passwd 644 0:0 ops:x:1001:1001
/etc/resolv.conf 600 1001:50 mine
/opt 755 0:0
/opt/pipe 600 0:0
/root 700 0:0
/root/pod.yaml 644 1001:0 new.example/a "team.example/b" my.old.example/c https://old.example/d old.example.org/e
/root/sub 755 1001:0
/root/sub/early 644 0:0
/root/sub/script 755 1001:0 #!
/usr 755 0:0
/usr/bin 755 0:0
/usr/bin/script 755 0:0 #!
/usr/bin/tool 644 0:0 tool`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), want)
	}
}

func TestModeOpensAnArchivesDirectoriesToItsReaders(t *testing.T) {
	var zipped strings.Builder
	w := zip.NewWriter(&zipped)
	for name, mode := range map[string]fs.FileMode{"bin/": fs.ModeDir | 0o700, "bin/tool": 0o700} {
		header := &zip.FileHeader{Name: name}
		header.SetMode(mode)
		fakeregistry.Must(w.CreateHeader(header))
	}
	must(t, w.Close())
	for _, archive := range []string{zipped.String(), string(fakeregistry.Tar(fakeregistry.Dir("bin", 0o700), fakeregistry.File("bin/tool", "")))} {
		for mode, want := range map[string]uint32{"": 0o700, ", mode: 755": 0o755, ", mode: 640": 0o750, ", mode: 600": 0o700} {
			taken, err := firstEntry(t, testBaker(t, "files: [{path: /x, from: a, extract: true"+mode+"}]", map[string]string{"a": archive}))
			must(t, err)
			if dir := taken.Entries[2]; dir.Path != "/x/bin" || dir.Mode != want {
				t.Errorf("with %q, %s has the mode %o, not %o", mode, dir.Path, dir.Mode, want)
			}
		}
	}
}

func TestBadArchives(t *testing.T) {
	for want, content := range map[string]string{
		"points outside the archive": string(fakeregistry.Tar(fakeregistry.File("../../etc/passwd", "x"))),
		"neither a tar nor a zip":    "<html>Not found</html>",
		"holds nothing":              "",
	} {
		b := testBaker(t, "files: [{path: /opt/x, from: x.tar, extract: true}]", map[string]string{"x.tar": content})
		_, err := b.make(t.Context(), b.fileStep(b.fileEntries()[0]), nil)
		wantError(t, err, "nodebake.yaml:4:9: files[0]: extract: ")
		wantError(t, err, want)
	}
}
