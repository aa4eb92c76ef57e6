package install

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/apt"
	"github.com/nodebake/nodebake/internal/build/tree"
	fakeapt "github.com/nodebake/nodebake/internal/fake/apt"
	"github.com/nodebake/nodebake/layers/internal/debian"
	"github.com/nodebake/nodebake/layers/internal/emulator"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/plan"
	"github.com/nodebake/nodebake/layers/internal/remotecache"
)

// The host's dpkg upgrades, removes and adds packages in a small base.
func TestExtendBase(t *testing.T) {
	policy := layertest.Text("/etc/corp/policy", "strict")
	policy.UID = 200001
	entries := []tree.Entry{
		policy, tree.NewSymlink("/usr/bin/sh", "bash"), tree.NewFile("/usr/sbin/ldconfig", 0o755, nil), tree.NewDir("/var/lib/dpkg/updates", 0o755),
		tree.NewFile("/usr/sbin/update-initramfs", 0o755, []byte("#!/bin/sh\nexit 1\n")), layertest.Text("/usr/bin/clock", ""),
		layertest.Text(debian.DiversionsPath, "/usr/bin/corp\n/usr/bin/corp.real\n:\n"),
	}
	var status string
	for name, list := range map[string]string{"lib": "", "app": "", "clock": "/usr/bin/clock\n"} {
		status += "Package: " + name + "\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: corp\nDescription: d\n\n"
		entries = append(entries, layertest.Text(debian.InfoDir+"/"+name+".list", list))
	}
	base := layertest.Machine(t, "diff dpkg dpkg-deb dpkg-split start-stop-daemon tar", append(entries, layertest.Text(debian.StatusPath, status))...)

	p, o := layertest.Plan(t, "", nil), layertest.Offline(t)
	p = p.WithBase(&plan.OwnBase{
		Tree: base[0].Trees[0], View: layertest.View(t, base),
		Staying: []apt.Control{{Package: "lib"}, {Package: "app"}}, Leaving: []apt.Control{{Package: "clock"}},
	}, p.Release)
	dir := t.TempDir()
	for _, deb := range []fakeapt.Package{
		{Name: "lib", Version: "2", Fields: "Breaks: app (<< 2)"},
		{Name: "app", Version: "2", Fields: "Pre-Depends: lib (>= 2)"},
		{Name: "chrony", Version: "2", Fields: "Conflicts: clock\nDepends: linux-initramfs-tool", Files: map[string]string{
			"DEBIAN/postinst": "#!/bin/sh -e\nupdate-initramfs -u\necho 0123 >/etc/machine-id\nchmod 600 /etc/corp/policy\n",
		}},
	} {
		p.Lock.Base.Packages = append(p.Lock.Base.Packages, pin(t, o, deb.Name, deb.Build(t, dir), "https://corp.example"))
	}
	installer := New(apt.New(apt.DefaultConfig("amd64"), o), o.Cache, remotecache.New(remotecache.Config{}, o), emulator.New(p, o), o.Log)
	defer installer.Cleanup()
	trees, _, err := installer.ExtendBase(t.Context(), p, nil)
	layertest.Must(t, err)

	view := layertest.View(t, layer.Stack{{Name: layer.Base, Replaces: true, Trees: trees}})
	packages, err := debian.Database{View: view}.Installed()
	layertest.Must(t, err)
	var got []string
	for _, c := range packages {
		got = append(got, c.Package+"="+c.Version+strings.TrimPrefix(c.Status, "install ok installed"))
	}
	if want := []string{"app=2", "chrony=2", "lib=2", "nodebake-placeholder=1"}; !slices.Equal(got, want) {
		t.Errorf("the image has %v, want %v", got, want)
	}
	if e := view.Stat(policy.Path); e.UID != policy.UID || e.Mode != 0o600 {
		t.Errorf("the company's file is %+v", e)
	}
	id, _ := view.ReadFile("/etc/machine-id")
	if string(id) != "uninitialized\n" || view.Lstat("/usr/bin/clock") != nil || len(view.ReadDir("/etc/ssh")) > 0 {
		t.Errorf("the image has the machine ID %q, the removed %v and the keys %v", id, view.Lstat("/usr/bin/clock"), view.ReadDir("/etc/ssh"))
	}
	diversions := debian.Database{View: view}.Diversions()
	if diversions["/usr/bin/corp"].To == "" || view.Stat(diversions["/usr/sbin/update-initramfs"].To).SHA256 != p.From.View.Stat("/usr/sbin/update-initramfs").SHA256 {
		t.Errorf("the diversions are %v", diversions)
	}
}
