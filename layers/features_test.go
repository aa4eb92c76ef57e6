package layers

import (
	"fmt"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/manifests"
)

func featureBase(t *testing.T) stack {
	var status string
	for _, p := range [][2]string{
		{"libc", "Essential: yes"}, {"curl", "Depends: libssl"}, {"libssl", ""}, {"by-script", "Depends: libscript"}, {"libscript", ""},
		{"driver", "Depends: libc, libssl, libscript, helper | other"}, {"helper-impl", "Provides: helper"},
	} {
		status += fmt.Sprintf("Package: %s\nStatus: install ok installed\n%s\n\n", p[0], p[1])
	}
	return stackOf(t, "base", text(dpkgStatusPath, status), text("/boot/vmlinuz-6", ""), text("/usr/lib/modules/6/modules.dep", "kernel/my-gpu.ko.xz:\n"),
		text("/var/lib/dpkg/info/helper-impl:amd64.list", "/lib/systemd/system/helper.service\n/lib/systemd/system/manual.service\n"),
		tree.NewSymlink(unitConfigDir+"/multi-user.target.wants/helper.service", "/lib/systemd/system/helper.service"), text("/etc/motd", ""))
}

func TestAFeatureOwnsOnlyWhatNothingElseNeeds(t *testing.T) {
	b := testBaker(t, "features: {gpu: {packages: [driver=1], modules: [my_gpu], files: [{path: /opt/gpu/x, content: x}]}}", map[string]string{})
	s, err := b.push(t.Context(), featureBase(t), b.fileStep(b.fileEntries()[0]))
	must(t, err)
	view, err := s.view()
	must(t, err)
	baked, err := b.bakedFeatures(s, view)
	must(t, err)
	if got, want := fmt.Sprint(baked[0].Packages, baked[0].Units, baked[0].Files), "[driver helper-impl] [helper.service] [/opt/gpu/x]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadFeatures(t *testing.T) {
	for feature, want := range map[string]string{
		"{modules: [gpu]}":                         "features.f.modules[0]: the kernel 6 has no module gpu",
		"{files: [{path: /etc/motd, content: x}]}": "features.f.files[0]: /etc/motd: base already has",
	} {
		b, s := testBaker(t, "features: {f: "+feature+"}", map[string]string{}), featureBase(t)
		for _, f := range b.fileEntries() {
			s, _ = b.push(t.Context(), s, b.fileStep(f))
		}
		view, err := s.view()
		if err == nil {
			_, err = b.bakedFeatures(s, view)
		}
		wantError(t, b.locate(err), want)
		wantError(t, b.locate(err), "nodebake.yaml:4:")
	}
}

func TestWhoNeedsEachImage(t *testing.T) {
	b := testBaker(t, "images: [r.example/kept:1]\nfeatures: {a: {images: [r.example/kept:1, r.example/own:1]}, b: {images: [r.example/own:1]}}", map[string]string{})
	b.recipe.Kubernetes.ControlPlane, b.recipe.Kubernetes.ExtraVersions = true, []string{"1.33.4"}
	b.lock.Kubernetes = []manifests.LockedKubernetes{
		{Images: []string{"r.example/pause:2", "r.example/etcd:1", "r.example/coredns/coredns:1"}},
		{Images: []string{"r.example/pause:1", "r.example/etcd:1"}},
	}
	wanted, err := b.wantedImages()
	must(t, err)
	var got string
	for _, w := range wanted {
		got += fmt.Sprintln(w.Ref, w.neededBy)
	}
	if want := `r.example/pause:2 []
r.example/etcd:1 [control-plane/1.34.3 control-plane/1.33.4]
r.example/coredns/coredns:1 [kubernetes/1.34.3]
r.example/pause:1 [kubernetes/1.33.4]
r.example/kept:1 []
r.example/own:1 [feature/a feature/b]
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
