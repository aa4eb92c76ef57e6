package agent

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/cleanup"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/containerd"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/status"
	"github.com/nodebake/nodebake/manifests"
)

// withFeatures is a machine with a GPU, from an image with three features and two versions.
func withFeatures(t *testing.T, config string) *machine {
	m := newMachine(t)
	image := func(name, id string, neededBy ...string) manifests.CachedImage {
		return manifests.CachedImage{Ref: "r.example:5000/" + name + ":1", Digest: "sha256:d" + id, ID: "sha256:" + id, NeededBy: neededBy}
	}
	const runtimes = "[plugins.cri.runtimes]\n"
	m.write(manifests.ManifestPath, string(indentJSON(manifests.Manifest{
		APIVersion: manifests.APIVersion, Kind: manifests.KindManifest, Kubernetes: []string{"1.34.3", "1.33.4"},
		Images: []manifests.CachedImage{
			image("app", "1"), image("proxy", "2", "kubernetes/1.34.3"), image("old", "3", "kubernetes/1.33.4"), image("etcd", "4", "control-plane/1.34.3"),
			image("plugin", "5", "feature/rdma", "feature/gpu"), image("alias", "1", "feature/rdma"),
		},
		Features: []manifests.BakedFeature{
			{Name: "gpu", When: manifests.Hardware{PCIVendor: "10de"}, Packages: []string{"driver", "shared"}, Modules: []string{"gpu"}, Containerd: runtimes + "gpu = 1"},
			{Name: "npd", Units: []string{"npd.service"}, Containerd: runtimes + "npd = 2"},
			{Name: "rdma", When: manifests.Hardware{PCIVendor: "15b3"}, Packages: []string{"rdma", "shared"}, Units: []string{"rdma.service"},
				Files: []string{paths.StaticPodDir + "/rdma.yaml", "/opt/rdma", containerd.DropInDir + "/rdma.toml"}},
		},
	})))
	m.write("/sys/bus/pci/devices/0000:00:04.0/vendor", "0x10de\n")
	m.write(containerd.ConfigPath, "version = 2\n"+runtimes+"runc = 0")
	m.write(paths.StaticPodDir+"/rdma.yaml", "")
	m.write("/opt/rdma", "")
	m.write(containerd.DropInDir+"/rdma.toml", "")
	for _, command := range []string{"modprobe --all", "systemctl stop", "systemctl start", "containerd", "ctr", "dpkg"} {
		m.commands[command] = func(host.Command) error { return nil }
	}
	m.configure(worker + config)
	return m
}

func TestFeaturesAndCleanup(t *testing.T) {
	m := withFeatures(t, "features: [npd]\n")
	m.kubelet = func() {
		if m.files.Exists(paths.StaticPodDir + "/rdma.yaml") {
			t.Error("kubelet would run the pod of a feature that is off")
		}
		m.joinAsKubeletDoes()
	}
	m.provision()
	wantIn(t, strings.Join(m.calls, "\n"), "systemctl stop containerd.service\nmodprobe --all gpu\nsystemctl start --no-block npd.service\n", "nodebake-cleanup.service")
	if units := m.files.Names(paths.FeatureUnitsDir); !slices.Equal(units, []string{"npd.service"}) {
		t.Errorf("the units that may start are %v", units)
	}
	if got, want := m.files.Names(containerd.DropInDir), []string{"zz-nodebake-feature-gpu.toml", "zz-nodebake-feature-npd.toml"}; !slices.Equal(got, want) {
		t.Errorf("containerd's fragments are %v, want those of the features that are on", got)
	}

	// The first try is cut short by dpkg's lock.
	m.commands["dpkg"] = func(host.Command) error { return errors.New("locked") }
	if cleanup.Run(t.Context(), m.options().Host) == nil {
		t.Fatal("the clean-up hid a failure")
	}
	m.calls, m.commands["dpkg"] = nil, func(host.Command) error { return nil }
	must(t, cleanup.Run(t.Context(), m.options().Host))
	must(t, cleanup.Run(t.Context(), m.options().Host))
	want := []string{
		"ctr --namespace k8s.io images delete r.example:5000/alias:1 r.example:5000/alias@sha256:d1 r.example:5000/etcd:1 r.example:5000/etcd@sha256:d4 " +
			"r.example:5000/old:1 r.example:5000/old@sha256:d3 sha256:3 sha256:4",
		"dpkg --purge rdma",
	}
	if !slices.Equal(m.calls, want) {
		t.Errorf("the clean-up ran\n%q, want\n%q", m.calls, want)
	}
	if m.files.Exists("/opt/rdma") || m.files.Exists(paths.KubernetesDir+"/1.33.4") || !m.files.Exists(paths.KubernetesLink+"/kubelet") {
		t.Error("want the unused feature and version gone, and the one in use kept")
	}

	m.boot("boot-2")
	m.provision()
	wantIn(t, strings.Join(m.calls, "\n"), "systemctl start --no-block npd.service")
	if m.files.Exists(cleanupPlan) {
		t.Error("a reboot planned the clean-up again")
	}
}

func TestFeatureFailures(t *testing.T) {
	wantCode := func(m *machine, code int, cause string) {
		t.Helper()
		if f, ok := errors.AsType[*status.Failure](m.run(m.options())); !ok || f.ExitCode != code || !strings.Contains(f.Cause, cause) {
			t.Errorf("got %v, want code %d and %q", f, code, cause)
		}
	}
	wantCode(withFeatures(t, "features: [gpus]\n"), 174, "gpus is not in this image, which has [gpu npd rdma]")

	m := withFeatures(t, "")
	m.commands["modprobe --all"] = func(host.Command) error { return errors.New("no such device") }
	wantCode(m, 49, "feature gpu: no such device")

	m = withFeatures(t, "")
	m.provision()
	m.remove(paths.ProvisionComplete)
	m.configure(worker + "features: [rdma]\n")
	wantCode(m, 174, "was removed")
}

func TestOwnFileOverAFeatures(t *testing.T) {
	const pod = paths.StaticPodDir + "/x.yaml"
	m := newMachine(t)
	manifest, err := manifests.ParseManifest([]byte(m.files.Text(manifests.ManifestPath)))
	must(t, err)
	manifest.Features = []manifests.BakedFeature{{Name: "x", Files: []string{pod}}}
	m.write(manifests.ManifestPath, string(indentJSON(manifest)))
	m.commands["systemctl start"] = func(host.Command) error { return nil }
	m.configure(worker + "files: [{path: " + pod + ", content: own}]\n")
	m.provision()
	if !m.files.Exists(pod) {
		t.Error("the config's own file is gone")
	}
}

func TestPlainCloudConfigRemovesNothing(t *testing.T) {
	m := newMachine(t)
	m.configure("#cloud-config\nhostname: a")
	m.provision()
	if m.files.Exists(cleanupPlan) {
		t.Errorf("it removes %s", m.files.Text(cleanupPlan))
	}
}

func TestCleanupFollowsTheMachine(t *testing.T) {
	m := scriptedMachine(t, "#cloud-config\nruncmd: [kubeadm version]\n", doesNothing)
	m.provision()
	if m.files.Exists(cleanupPlan) {
		t.Fatalf("a machine that is no node removes %s", m.files.Text(cleanupPlan))
	}

	// Someone picks another version and joins by hand.
	must(t, m.files.Symlink(paths.KubernetesDir+"/1.33.4", paths.KubernetesLink))
	must(t, joins(m))
	m.boot("boot-2")
	m.provision()
	must(t, cleanup.Run(t.Context(), m.options().Host))
	if left := m.files.Names(paths.KubernetesDir); !slices.Equal(left, []string{"1.33.4"}) {
		t.Errorf("the versions left are %q, want the one in use", left)
	}
}

func TestJoinInAScriptStartsTheCleanup(t *testing.T) {
	m := scriptedMachine(t, joinInScript, joins)
	m.provision()
	wantIn(t, m.files.Text(cleanupPlan), "1.33.4")
}
