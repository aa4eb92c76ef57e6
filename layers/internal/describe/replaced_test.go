package describe

import (
	"crypto/md5"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func executable(p, content string) tree.Entry { return tree.NewFile(p, 0o755, []byte(content)) }

// shipped returns a package's files, and dpkg's list of their digests.
func shipped(name string, files ...tree.Entry) []tree.Entry {
	var sums string
	for _, f := range files {
		sums += fmt.Sprintf("%x  %s\n", md5.Sum(f.Data.Bytes), f.Path[1:])
	}
	return append(files, layertest.Text("/var/lib/dpkg/info/"+name+".md5sums", sums))
}

func TestAReplacedBinaryHasNoVersion(t *testing.T) {
	large := strings.Repeat("daemon", 1<<20)
	base := layertest.Stack(t, "base", slices.Concat(
		shipped("containerd", executable("/usr/bin/containerd", large), executable("/usr/bin/ctr", "ctr"), layertest.Text("/usr/share/containerd/notes", "")),
		shipped("libz:amd64", layertest.Text("/usr/lib/libz.so.1.3", "z")),
		[]tree.Entry{tree.NewSymlink("/bin", "usr/bin")},
	)...)
	base[0].Components = []layer.Component{{Name: "containerd", Package: "containerd", Path: "/usr/bin/containerd"}}
	kubernetes := layertest.Stack(t, "kubernetes", executable("/k/kubelet", "kubelet"), executable("/usr/local/sbin/runc", "runc"))
	kubernetes[0].Components = []layer.Component{{Name: "kubelet", Path: "/k/kubelet"}, {Name: "runc", Path: "/usr/local/sbin/runc"}}
	for name, test := range map[string]struct {
		changes []tree.Entry
		want    string
	}{
		"another file":                     {[]tree.Entry{executable("/opt/ctr", "mine"), layertest.Text("/usr/share/containerd/notes", "mine")}, ""},
		"the same bytes":                   {[]tree.Entry{executable("/usr/bin/containerd", large), executable("/k/kubelet", "kubelet")}, ""},
		"an upgrade by dpkg":               {shipped("containerd", executable("/usr/bin/containerd", "newer"), executable("/usr/bin/ctr", "newer")), ""},
		"a deletion":                       {[]tree.Entry{{Path: "/usr/bin/ctr", Type: tree.Deleted}, executable("/opt/ctr", "mine")}, ""},
		"a component":                      {[]tree.Entry{executable("/k/kubelet", "mine")}, "kubelet at /k/kubelet;"},
		"a packaged component":             {[]tree.Entry{executable("/bin/containerd", large+"!")}, "containerd at /usr/bin/containerd;containerd [/usr/bin/containerd];"},
		"one ahead on the PATH":            {[]tree.Entry{executable("/usr/local/bin/containerd", "mine")}, "containerd at /usr/local/bin/containerd;"},
		"one where systemd does not look":  {[]tree.Entry{executable("/opt/containerd/bin/containerd", "mine")}, ""},
		"a runc in containerd's directory": {[]tree.Entry{executable("/opt/containerd/bin/runc", "mine")}, "runc at /opt/containerd/bin/runc;"},
		"a lesser binary":                  {[]tree.Entry{layertest.Text("/usr/bin/ctr", "mine")}, "containerd [/usr/bin/ctr];"},
		"a link":                           {[]tree.Entry{tree.NewSymlink("/usr/bin/ctr", "/k/kubelet")}, "containerd [/usr/bin/ctr];"},
		"a library":                        {[]tree.Entry{layertest.Text("/usr/lib/libz.so.1.3", "mine")}, "libz [/usr/lib/libz.so.1.3];"},
		"a diversion": {[]tree.Entry{
			executable("/usr/bin/ctr", "wrapper"), executable("/usr/bin/ctr.real", "ctr"), layertest.Text("/var/lib/dpkg/diversions", "/usr/bin/ctr\n/usr/bin/ctr.real\n:\n"),
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := slices.Concat(base, kubernetes, layertest.Stack(t, "run[0]", test.changes...))
			view := layertest.View(t, s)
			m := &manifests.Manifest{
				Components: []manifests.Component{
					{Name: "containerd", Version: "1", SHA256: "old"}, {Name: "kubelet", Version: "1", SHA256: "old"},
					{Name: "runc", Version: "1", SHA256: "old"},
				},
				Packages: []manifests.Package{{Name: "containerd", Version: "1", Arch: "amd64"}, {Name: "libz", Version: "1", Arch: "amd64"}},
			}
			layertest.Must(t, markReplaced(t.Context(), layertest.Cache(t, t.TempDir()), m, s, view))
			var got string
			for _, c := range m.Components {
				if c.Version != "1" {
					got += c.Name + " at " + c.Path + ";"
				}
			}
			for _, p := range m.Packages {
				if p.Version != "1" {
					got += fmt.Sprintf("%s %v;", p.Name, p.Replaced)
				}
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
