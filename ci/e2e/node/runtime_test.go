//go:build e2e && slow

package node_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/manifests"
)

// labNode is a guest of a lab image that has joined a cluster.
type labNode struct {
	*harness.Guest
	name    string
	image   harness.Image
	cluster *harness.Cluster
}

// This boot also covers the older kubelet, which that runtime needs, and an image without systemd-resolved.
func TestDistributionsRuntime(t *testing.T) {
	n := labNode{name: "n2", image: lab(t, manifests.VersionDistro, "systemd-resolved.service"), cluster: harness.StartCluster(t)}
	config := n.cluster.NodeConfig(n.name)
	config.Kubernetes.Version = harness.OlderKubernetes
	n.Guest = harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: n.image.Raw, Size: 10 * gib}}, FwCfg: harness.FwCfg(t, config)})
	n.cluster.AwaitReady(t, n.name, n.Guest)

	n.checkRuntime(t, "1.7.", harness.OlderKubernetes)
	t.Run("NFS through the mounter", n.checkNFS)
	t.Run("DNS without systemd-resolved", func(t *testing.T) {
		n.Expect(t, "systemctl is-active systemd-resolved || true", "inactive")
		checkResolvConf(t, n.Guest)
	})
	t.Run("no failed units", func(t *testing.T) { checkRunning(t, n.Guest) })
}

// checkRuntime is what must hold of the baked store and config under every containerd.
func (n labNode) checkRuntime(t *testing.T, containerd, kubelet string) {
	t.Run("versions", func(t *testing.T) {
		got := n.cluster.Kubectl(t, "get", "node", n.name, "--output", "jsonpath={.status.nodeInfo.kubeletVersion} {.status.nodeInfo.containerRuntimeVersion}")
		if want := "v" + kubelet + " containerd://" + containerd; !strings.HasPrefix(got, want) {
			t.Errorf("the node runs %q, want %q", got, want)
		}
	})
	t.Run("CRI lists every image, pinned", func(t *testing.T) { n.checkListed(t, kubelet) })
	t.Run("whiteouts", func(t *testing.T) { checkWhiteouts(t, n.cluster, n.name) })
	t.Run("xattrs in a container layer", n.checkLayerAttrs)
	t.Run("found by the digest of its index", func(t *testing.T) {
		if got := n.cluster.RunPod(t, harness.Pod{Node: n.name, Image: indexDigestRef(t), Script: "cat /name"}); got != "by-digest" {
			t.Errorf("the pod ran the image %q", got)
		}
	})
	t.Run("only kept layers can be exported", func(t *testing.T) {
		if got := n.cluster.RunPod(t, harness.Pod{Node: n.name, Image: harness.Kept, Script: "cat /name"}); got != "kept" {
			t.Errorf("the pod ran the image %q", got)
		}
		const export = "cd $(mktemp -d); ctr -n k8s.io images export image.tar "
		n.Expect(t, export+harness.Kept+`; tar -xf image.tar; for blob in blobs/*/*; do tar -xzOf $blob name 2>/dev/null || true; done`, "kept")
		if r := n.Try(t, export+harness.Layered); r.ExitCode == 0 || !strings.Contains(r.Output, "not found") {
			t.Errorf("exporting an image without its layers gave %+v", r)
		}
	})
	t.Run("CDI", n.checkCDI)
	t.Run("kubelet removes that container, which has no log path, and nothing else", func(t *testing.T) {
		n.Expect(t, `while test -e /bin && test -n "$(crictl ps --all --quiet --name cdi)"; do sleep 1; done; readlink /bin`, "usr/bin")
	})
	t.Run("both use systemd's cgroups", func(t *testing.T) {
		n.Sh(t, `crictl info | grep '"SystemdCgroup": true'`)
		n.Sh(t, `journalctl --boot --unit=kubelet | grep '"CgroupDriver":"systemd"'`)
		// A slice per pod is kubelet's doing, and a scope per container is runc's.
		got := n.cluster.RunPod(t, harness.Pod{
			Node: n.name, Volume: "hostPath: {path: /sys/fs/cgroup}",
			Script: "ls -d /volume/kubepods.slice/*/*.slice/cri-containerd-*.scope",
		})
		if !strings.Contains(got, "kubepods-besteffort-pod") {
			t.Errorf("the containers' cgroups are %q", got)
		}
	})
}

func (n labNode) checkListed(t *testing.T, kubelet string) {
	var listing struct {
		Images []struct {
			ID     string
			Pinned bool
		}
	}
	if err := json.Unmarshal([]byte(n.Sh(t, "crictl images --output json")), &listing); err != nil {
		t.Fatal(err)
	}
	pinned := map[string]bool{}
	for _, image := range listing.Images {
		pinned[image.ID] = image.Pinned
	}
	for _, image := range n.image.Manifest.Images {
		// The clean-up removes those of the version that the node did not choose.
		kept := len(image.NeededBy) == 0 || slices.Contains(image.NeededBy, manifests.NeededByKubernetes+kubelet)
		if kept && !pinned[image.ID] {
			t.Errorf("%s (%s) is not among the pinned: %v", image.Ref, image.ID, pinned)
		}
	}
	n.Expect(t, "crictl inspecti --output go-template --template '{{.status.pinned}}' "+n.image.Manifest.SandboxImage, "true")
}

func (n labNode) checkLayerAttrs(t *testing.T) {
	n.Sh(t, "mkdir -p /run/layered; ctr -n k8s.io images mount "+harness.Layered+" /run/layered")
	checkAttrs(t, n.Guest, "/run/layered/attrs")
	n.Sh(t, "ctr -n k8s.io images unmount --rm /run/layered")
}

// checkMovedStore copies containerd's directory to the blank disk "spare" and runs from there.
func (n labNode) checkMovedStore(t *testing.T) {
	n.Sh(t, `systemctl stop kubelet containerd
		mkfs.ext4 -q /dev/disk/by-id/virtio-spare
		mount /dev/disk/by-id/virtio-spare /mnt
		cp -a /var/lib/containerd/. /mnt
		umount /mnt
		rm -r /var/lib/containerd/*
		mount /dev/disk/by-id/virtio-spare /var/lib/containerd
		systemctl start containerd kubelet`)
	n.checkListed(t, harness.Kubernetes)
	checkWhiteouts(t, n.cluster, n.name)
	n.checkLayerAttrs(t)
}

// checkCDI asks for a device as kubelet does for a device plugin. kubelet is stopped, since it would remove the pod.
func (n labNode) checkCDI(t *testing.T) {
	n.Expect(t, `systemctl stop kubelet; trap 'systemctl start kubelet' EXIT; mkdir -p /run/cdi; cd /run/cdi
		echo '{"cdiVersion": "0.5.0", "kind": "example.test/card", "devices": [{"name": "one", "containerEdits":
			{"deviceNodes": [{"path": "/dev/card", "hostPath": "/dev/zero"}]}}]}' >card.json
		echo '{"metadata": {"name": "cdi", "namespace": "n", "uid": "u"}, "linux": {"cgroup_parent": "system.slice"}}' >pod
		echo '{"metadata": {"name": "cdi"}, "image": {"image": "`+harness.Busybox+`"}, "command": ["sleep", "1000"],
			"CDI_devices": [{"name": "example.test/card=one"}]}' >container
		crictl exec --sync "$(crictl run --no-pull container pod)" stat -c %t:%T /dev/card`, "1:5")
}

// checkMetrics has Debian's node exporter, as it comes, read the agent's file after a reboot.
func (n labNode) checkMetrics(t *testing.T) {
	manifest, err := os.ReadFile(strings.TrimSuffix(n.image.Raw, ".raw") + ".manifest.json")
	if err != nil {
		t.Fatal(err)
	}
	got := n.Sh(t, "nodebake-agent status --wait >/dev/null; curl -fs --retry 30 --retry-all-errors '127.0.0.1:9100/metrics?collect%5B%5D=textfile' | grep -E '^node(bake|_text)'")
	for _, want := range []string{
		"node_textfile_scrape_error 0", fmt.Sprintf(`digest="sha256:%x",image="lab"`, sha256.Sum256(manifest)),
		`nodebake_run_info{run="restore",state="succeeded"} 1`, `nodebake_step_duration_seconds{run="provision",step="join"} `,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is missing from:\n%s", want, got)
		}
	}
}
