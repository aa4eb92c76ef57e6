package unitfile

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layertest"
)

var testUnits = map[string]string{
	"app.service":             "[Install]\nWantedBy=multi-user.target \\\n  b.target\nRequiredBy=c.target\nAlias=other.service\nAlso=app.socket\n",
	"app.socket":              "[Install]\nWantedBy=sockets.target\nAlso=app.service\n",
	"tty@.service":            "[Install]\nWantedBy=getty.target\nDefaultInstance=one\n",
	"pool@.service":           "[Install]\nWantedBy=disk@%i.target\n",
	"static.service":          "[Service]\nExecStart=/bin/true\n",
	"moved.service":           "[Install]\nWantedBy=old.target\n",
	"moved.service.d/in.conf": "[Install]\nWantedBy=\nWantedBy=new.target\n",
}

func testUnitLinks(t *testing.T) *Links {
	var entries []tree.Entry
	for name, content := range testUnits {
		entries = append(entries, layertest.Text("/usr/lib/systemd/system/"+name, content))
	}
	view := layertest.View(t, layertest.Stack(t, "base", append(entries, tree.NewSymlink(ConfigDir+"/off.service", "/dev/null"))...))
	return NewLinks(view, nil, nil)
}

func TestEnableMakesTheLinksThatSystemctlMakes(t *testing.T) {
	names := []string{"app.service", "tty@.service", "tty@two.service", "pool@a.service", "moved.service"}
	root := t.TempDir()
	for name, content := range testUnits {
		layertest.WriteFile(t, filepath.Join(root, VendorDir, name), content)
	}
	if out, err := exec.Command("systemctl", append([]string{"--root", root, "enable"}, names...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	want := map[string]string{}
	layertest.Must(t, filepath.WalkDir(root, func(p string, _ fs.DirEntry, err error) error {
		if target, linkErr := os.Readlink(p); linkErr == nil {
			want[strings.TrimPrefix(p, root)] = filepath.Base(target)
		}
		return err
	}))

	u, got := testUnitLinks(t), map[string]string{}
	for _, name := range names {
		layertest.Must(t, u.Enable(name))
	}
	for _, link := range u.Entries() {
		got[link.Path] = filepath.Base(link.Target)
	}
	if len(want) == 0 || !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestEnableFailures(t *testing.T) {
	for name, want := range map[string]string{
		"typo.service": "no unit typo.service", "static.service": "no [Install] section", "pool@.service": "name an instance", "off.service": "masked",
	} {
		layertest.WantError(t, testUnitLinks(t).Enable(name), want)
	}
}
