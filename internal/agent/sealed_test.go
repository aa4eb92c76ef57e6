package agent

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/cleanup"

	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/spec/sealed"
	"github.com/nodebake/nodebake/manifests"
)

// seal makes the machine's image a sealed one, in which the feature that is off has these files too.
func (m *machine) seal(featureFiles ...string) {
	manifest, err := manifests.ParseManifest([]byte(m.files.Text(manifests.ManifestPath)))
	must(m.t, err)
	manifest.Arch, manifest.Sealed = "amd64", &manifests.Sealed{Writable: append(sealed.Writable(), "/opt/data")}
	if i := len(manifest.Features) - 1; i >= 0 {
		manifest.Features[i].Files = append(manifest.Features[i].Files, featureFiles...)
	}
	m.write(manifests.ManifestPath, string(indentJSON(manifest)))
	must(m.t, m.files.Symlink("usr/lib", "/lib"))
	m.write("/usr/lib/os-release", "the image's")
	must(m.t, m.files.Symlink("../usr/lib/os-release", "/etc/os-release"))
}

func TestASealedNodeRefusesFiles(t *testing.T) {
	const readOnly, discarded = "is on the read-only root", "would be discarded"
	node := func(name string) string {
		return worker + "files: [{path: /etc/first, content: x}, {path: " + name + ", content: x}]\n"
	}
	cloud := func(name string) string {
		return "#cloud-config\nwrite_files: [{path: /etc/first, content: x}, {path: " + name + ", content: x}]\n"
	}
	for userData, cause := range map[string]string{
		node("/usr/local/bin/tool"):                       readOnly,
		node("/opt/database"):                             readOnly,
		node(paths.KubernetesLink + "/kubelet"):           readOnly,
		node("/etc/systemd/system/own.service"):           discarded,
		cloud("/etc/systemd/system/kubelet.service.d/10"): discarded,
		cloud("/etc/os-release"):                          readOnly,
	} {
		m := newMachine(t)
		m.seal()
		m.configure(userData)
		m.wantFailure("sealed", 160, cause)
		if m.files.Exists("/etc/first") {
			t.Errorf("a file was written before this was refused:\n%s", userData)
		}
	}
}

func TestASealedNodeWritesWhatLasts(t *testing.T) {
	m := newMachine(t)
	m.seal()
	names := []string{"/opt/data/a", "/var/lib/a", "/etc/systemd/journald.conf.d/a.conf", "/etc/os-release"}
	config := worker + "files:\n"
	for _, name := range names {
		config += "- {path: " + name + ", content: own}\n"
	}
	m.configure(config)
	m.provision()
	for _, name := range names {
		if got := m.files.Text(name); got != "own" {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if m.files.Text("/usr/lib/os-release") != "the image's" {
		t.Error("a link to the root was followed")
	}
}

func TestASealedNodesCleanup(t *testing.T) {
	m := withFeatures(t, "files: [{path: /etc/own.conf, content: x}]\n")
	m.seal("/usr/local/lib/sysctl.d/local.conf", "/etc/systemd/system/rdma.service")
	m.write("/etc/modprobe.d/hidden.conf", "")
	m.write("/etc/sysctl.d/both.conf", "")
	m.write("/var/lib/dpkg/info/rdma:amd64.list", `/.
/etc
/etc/rdma.conf
/etc/own.conf
/etc/init.d/rdma
/etc/sysctl.d/both.conf
/lib
/lib/udev/rules.d/60-rdma.rules
/usr/bin/rdma
/usr/lib/modprobe.d/hidden.conf
/usr/lib/sysctl.d/both.conf
`)
	m.provision()
	var plan struct{ Paths, Packages, Masks, Images []string }
	must(t, json.Unmarshal([]byte(m.files.Text(cleanupPlan)), &plan))
	paths := []string{paths.StaticPodDir + "/rdma.yaml", "/etc/containerd/conf.d/rdma.toml", "/etc/rdma.conf", "/etc/sysctl.d/both.conf"}
	masks := []string{"/etc/sysctl.d/local.conf", "/etc/udev/rules.d/60-rdma.rules", "/etc/sysctl.d/both.conf"}
	if !slices.Equal(plan.Paths, paths) || !slices.Equal(plan.Masks, masks) || plan.Packages != nil || plan.Images == nil {
		t.Errorf("the plan is %+v, want the paths %q, the masks %q, images and no packages", plan, paths, masks)
	}
	must(t, cleanup.Run(t.Context(), m.options().Host))
	for _, mask := range masks {
		if got := m.snapshot()[mask]; got != "-> /dev/null\n" {
			t.Errorf("%s is %q", mask, got)
		}
	}
}
