package layers

import (
	"fmt"
	"testing"

	"github.com/nodebake/nodebake/internal/build/tree"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/manifests"
)

func TestContainerdConfigMustAgreeWithTheImage(t *testing.T) {
	const pause, cri = "registry.k8s.io/pause:3.10", "[plugins.\"io.containerd.grpc.v1.cri\"]\n"
	const nvidia = cri + "containerd.default_runtime_name = 'nvidia'\ncontainerd.runtimes.nvidia = {runtime_type = 'io.containerd.runc.v2', options.BinaryName = '%s'}"
	for name, test := range map[string]struct{ dropIn, config, feature, images, want string }{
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
		"a missing runtime":      {config: fmt.Sprintf(nvidia, "/usr/bin/gone"), want: "containerd.config: the default runtime nvidia needs the program /usr/bin/gone"},
		"a missing shim":         {dropIn: cri + "containerd.runtimes.runc.runtime_type = 'io.containerd.kata.v2'", want: "x.toml: the default runtime runc needs the program containerd-shim-kata-v2"},
		"nothing to unpack":      {config: cri + "containerd.snapshotter = 'native'", want: "keepLayers: true"},
		"another socket":         {config: "grpc.address = '/run/c.sock'", want: "kubelet connects to"},
	} {
		t.Run(name, func(t *testing.T) {
			b := testBaker(t, fmt.Sprintf("containerd: {config: %q}\nfeatures: {f: {containerd: %q}}\nimages: [%s]", test.config, test.feature, test.images), map[string]string{})
			b.lock.Runtime = manifests.LockedRuntime{Containerd: manifests.VersionDistro, Runc: manifests.VersionDistro}
			b.lock.Kubernetes = []manifests.LockedKubernetes{{Images: []string{pause}}}
			l, err := b.containerd(t.Context(), nil)
			must(t, err)
			programs := []tree.Entry{text("/usr/bin/containerd-shim-runc-v2", ""), text("/usr/sbin/runc", "")}
			view, err := append(stack{l}, stackOf(t, "files", append(programs, text(containerd.DropInDir+"/x.toml", test.dropIn))...)...).view()
			must(t, err)

			var got string
			for _, added := range b.featureFragments() {
				if _, got, err = b.readContainerdConfig(nodeFiles{view: view, added: added}, []manifests.CachedImage{{Ref: pause, Pinned: true}}, got); err != nil {
					break
				}
			}
			if test.want != "" {
				wantError(t, b.locateFragment(err), test.want)
			} else if err != nil || got != pause {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestOnlyRootReadsTheRecipesContainerdSettings(t *testing.T) {
	const login = `plugins."io.containerd.grpc.v1.cri".registry.configs."r.test".auth.password = "p"`
	b := testBaker(t, fmt.Sprintf("containerd: {config: %q}", login), map[string]string{})
	b.lock.Runtime = manifests.LockedRuntime{Containerd: manifests.VersionDistro, Runc: manifests.VersionDistro}
	b.lock.Kubernetes = []manifests.LockedKubernetes{{Images: []string{"registry.k8s.io/pause:3.10"}}}
	l, err := b.containerd(t.Context(), nil)
	must(t, err)
	view, err := stack{l}.view()
	must(t, err)
	for _, name := range []string{containerd.DefaultsPath, containerd.ConfigPath} {
		if mode := view.Stat(name).Mode; mode != 0o600 {
			t.Errorf("%s has the mode %o", name, mode)
		}
	}
}
