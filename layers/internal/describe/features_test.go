package describe

import (
	"fmt"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/layers/internal/layer"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/layers/internal/unitfile"
)

func featureBase(t *testing.T) layer.Stack {
	var status string
	for _, p := range [][2]string{
		{"libc", "Essential: yes"}, {"curl", "Depends: libssl"}, {"libssl", ""}, {"by-script", "Depends: libscript"}, {"libscript", ""},
		{"driver", "Depends: libc, libssl, libscript, helper | other"}, {"helper-impl", "Provides: helper"},
	} {
		status += fmt.Sprintf("Package: %s\nStatus: install ok installed\n%s\n\n", p[0], p[1])
	}
	return layertest.Stack(t, "base", layertest.Text("/var/lib/dpkg/status", status), layertest.Text("/boot/vmlinuz-6", ""), layertest.Text("/usr/lib/modules/6/modules.dep", "kernel/my-gpu.ko.xz:\n"),
		layertest.Text("/var/lib/dpkg/info/helper-impl:amd64.list", "/lib/systemd/system/helper.service\n/lib/systemd/system/manual.service\n"),
		tree.NewSymlink(unitfile.ConfigDir+"/multi-user.target.wants/helper.service", "/lib/systemd/system/helper.service"))
}

func TestAFeatureOwnsOnlyWhatNothingElseNeeds(t *testing.T) {
	p := layertest.Plan(t, "features: {gpu: {packages: [driver=1], modules: [my_gpu], files: [{path: /opt/gpu/x, content: x}]}}", nil)
	stack := append(featureBase(t), layertest.Stack(t, "features.gpu.files[0]", layertest.Text("/opt/gpu/x", "x"))...)
	baked, err := Features(p, stack, layertest.View(t, stack))
	layertest.Must(t, err)
	const want = "[driver helper-impl] [helper.service] [/opt/gpu/x]"
	if got := fmt.Sprint(baked[0].Packages, baked[0].Units, baked[0].Files); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAMissingModuleIsAnError(t *testing.T) {
	stack := featureBase(t)
	_, err := Features(layertest.Plan(t, "features: {f: {modules: [gpu]}}", nil), stack, layertest.View(t, stack))
	layertest.WantError(t, err, "nodebake.yaml:4:")
	layertest.WantError(t, err, "features.f.modules[0]: the kernel 6 has no module gpu")
}
