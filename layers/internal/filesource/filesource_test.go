package filesource

import (
	"archive/zip"
	"io/fs"
	"strings"
	"testing"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

func TestModeOpensAnArchivesDirectoriesToItsReaders(t *testing.T) {
	var zipped strings.Builder
	w := zip.NewWriter(&zipped)
	for name, mode := range map[string]fs.FileMode{"bin/": fs.ModeDir | 0o700, "bin/tool": 0o700} {
		header := &zip.FileHeader{Name: name}
		header.SetMode(mode)
		fakeregistry.Must(w.CreateHeader(header))
	}
	layertest.Must(t, w.Close())
	for _, archive := range []string{zipped.String(), string(fakeregistry.Tar(fakeregistry.Dir("bin", 0o700), fakeregistry.File("bin/tool", "")))} {
		for mode, want := range map[string]uint32{"": 0o700, ", mode: 755": 0o755, ", mode: 640": 0o750, ", mode: 600": 0o700} {
			taken, err := firstEntry(t, testReader(t, "files: [{path: /x, from: a, extract: true"+mode+"}]", map[string]string{"a": archive}))
			layertest.Must(t, err)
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
		r := testReader(t, "files: [{path: /opt/x, from: x.tar, extract: true}]", map[string]string{"x.tar": content})
		_, err := firstEntry(t, r)
		layertest.WantError(t, err, "nodebake.yaml:4:9: files[0]: extract: ")
		layertest.WantError(t, err, want)
	}
}
