package describe

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func TestCopyrightsOfTheSystemAndTheMounter(t *testing.T) {
	const doc, mounterDoc = "/usr/share/doc/", paths.MounterRoot + "/usr/share/doc/"
	stack := layertest.Stack(t, "base",
		layertest.Text(doc+"a/copyright", "A"), tree.NewSymlink(doc+"linked", "a"), tree.NewSymlink(doc+"file/copyright", doc+"linked/copyright"),
		tree.NewSymlink(doc+"dangling", "absent"), tree.NewSymlink(doc+"loop", "loop"), tree.NewDir(doc+"directory/copyright", 0o755),
		layertest.Text(mounterDoc+"a/copyright", "B"), layertest.Text(mounterDoc+"c/copyright", "C"), layertest.Text(mounterDoc+"d/copyright", "D"))
	m := &manifests.Manifest{MounterPackages: []manifests.Package{
		{Name: "a"}, {Name: "linked", Source: "a"}, {Name: "c"}, {Name: "d", Source: "c"}, {Name: "c-or-d", Source: "c"},
	}}
	for _, name := range []string{"a", "linked", "file", "dangling", "loop", "directory", "absent"} {
		m.Packages = append(m.Packages, manifests.Package{Name: name, Source: "a"})
	}
	c, err := Inventory(t.Context(), layertest.Plan(t, "", nil), stack, layertest.View(t, stack), m, nil, nil)
	layertest.Must(t, err)
	if got, want := fmt.Sprint(c.Copyrights, c.MounterCopyrights), "map[a:A file:A linked:A] map[a:B c:C d:D linked:B]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCopyrightsOfABundlesPackagesAreReadOnce(t *testing.T) {
	dir := t.TempDir()
	fakeapt.Package{Name: "own", Version: "1", Files: map[string]string{"usr/share/doc/own/copyright": "Ren\xe9"}}.Build(t, dir)
	fakeapt.Package{Name: "none", Version: "1", Files: map[string]string{"usr/share/doc/other/copyright": "other"}}.Build(t, dir)
	testenv.Output(t, "sh", "-ec", `cd "$0"; dpkg-deb -R own_1_all.deb root; sed -i 's/^Package: own/Package: linked/' root/DEBIAN/control
		rm -r root/usr/share/doc/own; ln -s own root/usr/share/doc/linked; dpkg-deb -b root linked_1_all.deb`, dir)
	var debs []debian.LocalDeb
	for _, name := range []string{"own", "none", "linked"} {
		deb, err := apt.OpenDeb(filepath.Join(dir, name+"_1_all.deb"))
		layertest.Must(t, err)
		debs = append(debs, debian.LocalDeb{Deb: deb, Digest: name})
	}
	stack, cache := layertest.Stack(t, "base"), layertest.Cache(t, t.TempDir())
	for range 2 {
		c, err := Inventory(t.Context(), layertest.Plan(t, "", nil), stack, layertest.View(t, stack), &manifests.Manifest{}, debs, cache)
		layertest.Must(t, err)
		if got, want := fmt.Sprint(c.Copyrights), "map[linked:Ren\xe9 none: own:Ren\xe9]"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		layertest.Must(t, os.RemoveAll(dir))
	}
}
