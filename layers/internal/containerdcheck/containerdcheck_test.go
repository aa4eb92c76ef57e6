package containerdcheck

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	fakeregistry "github.com/nodebake/nodebake/internal/fake/registry"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/layers/internal/layertest"
	"github.com/nodebake/nodebake/manifests"
)

func TestContainerdConfigMustAgreeWithTheImage(t *testing.T) {
	const pause, cri = "registry.k8s.io/pause:3.10", "[plugins.\"io.containerd.grpc.v1.cri\"]\n"
	const nvidia = cri + "containerd.default_runtime_name = 'nvidia'\ncontainerd.runtimes.nvidia = {runtime_type = 'io.containerd.runc.v2', options.BinaryName = '%s'}"
	stock := bytes.ReplaceAll(fakeregistry.Must(os.ReadFile("../../containerd.toml")), []byte("@SANDBOX_IMAGE@"), []byte(pause))
	for name, test := range map[string]struct{ dropIn, config, feature, images, want, binary string }{
		"as baked":                {},
		"one key":                 {dropIn: cri + "enable_cdi = true"},
		"version 3":               {dropIn: "version = 3"},
		"another default runtime": {feature: fmt.Sprintf(nvidia, "runc")},
		"another snapshotter":     {config: cri + "containerd.snapshotter = 'native'", images: "{ref: " + pause + ", keepLayers: true}"},

		"another pause":          {dropIn: cri + `sandbox_image = "registry.k8s.io/pause:3.9"`, want: "x.toml: it makes registry.k8s.io/pause:3.9 containerd's sandbox image"},
		"another pause, in v3":   {config: "[plugins.'io.containerd.cri.v1.images'.pinned_images]\nsandbox = 'pause:3.9'", want: "containerd.config: it makes pause:3.9"},
		"a feature's pause":      {feature: cri + "sandbox_image = 'pause:3.9'", want: "features.f.containerd: a feature cannot change"},
		"cgroupfs":               {feature: cri + "containerd.runtimes.runc.options.SystemdCgroup = false", want: "features.f.containerd: the runtime runc needs SystemdCgroup"},
		"a file that is no TOML": {dropIn: "[plugins", want: "conf.d/x.toml: line 1"},
		"a missing import":       {dropIn: "imports = ['/nowhere.toml']", want: "/nowhere.toml: it is imported"},
		"a missing runtime":      {config: fmt.Sprintf(nvidia, "/usr/bin/gone"), want: "containerd.config: the default runtime nvidia needs", binary: "/usr/bin/gone"},
		"a missing shim":         {dropIn: cri + "containerd.runtimes.runc.runtime_type = 'io.containerd.kata.v2'", want: "x.toml: the default runtime runc needs", binary: "containerd-shim-kata-v2"},
		"nothing to unpack":      {config: cri + "containerd.snapshotter = 'native'", want: "keepLayers: true"},
		"another socket":         {config: "grpc.address = '/run/c.sock'", want: "kubelet connects to"},
	} {
		t.Run(name, func(t *testing.T) {
			p := layertest.Plan(t, fmt.Sprintf("containerd: {config: %q}\nfeatures: {f: {containerd: %q}}\nimages: [%s]", test.config, test.feature, test.images), nil)
			p.Lock.Kubernetes = []manifests.LockedKubernetes{{Images: []string{pause}}}
			baked := string(fakeregistry.Must(containerd.Merge(
				fakeregistry.Must(containerd.Parse("stock", stock)), fakeregistry.Must(containerd.Parse("recipe", []byte(test.config))),
			).Marshal()))
			view := layertest.View(t, layertest.Stack(t, "base",
				layertest.Text(containerd.DefaultsPath, baked), layertest.Text(containerd.ConfigPath, baked), layertest.Text(containerd.DropInDir+"/x.toml", test.dropIn),
				layertest.Text("/usr/bin/containerd-shim-runc-v2", ""), layertest.Text("/usr/sbin/runc", ""),
			))
			checker := Checker{
				Recipe: p.Recipe, Stock: stock,
				Planned: fakeregistry.Must(p.Images()), Baked: []manifests.CachedImage{{Ref: pause, Pinned: true}},
			}
			// These cases need no running containerd.
			got, err := checker.eachFeatureSet(view, func(nodeFiles, *containerd.Config) error { return nil })
			if test.want != "" {
				layertest.WantError(t, err, test.want)
				layertest.WantError(t, err, test.binary)
			} else if err != nil || got != pause {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
