//go:build e2e && slow && linux

// Package storage_test boots nodes with more disks than the root's.
package storage_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

const (
	gib    = 1 << 30
	nvmeID = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_"
)

func TestMain(m *testing.M) { harness.Isolate(m) }

// image is the stock worker with the tools for every layout and file system, and getfattr.
func image(t *testing.T) harness.Image {
	t.Helper()
	return harness.Build(t, fmt.Sprintf(`name: storage
base: {distro: debian, release: trixie, packages: [attr, btrfs-progs, lvm2, xfsprogs]}
kubernetes: {version: %s}
mounter: true
images: [%s, %s]
`, harness.Kubernetes, harness.Busybox, harness.Layered))
}

// TestEphemeralDisks follows one node through a reboot, a stop that wipes its disks, and their removal.
func TestEphemeralDisks(t *testing.T) {
	const name = "n1"
	dir, cluster := t.TempDir(), harness.StartCluster(t)
	root := vm.Disk{Image: image(t).Raw, Size: 10 * gib, Overlay: filepath.Join(dir, "root.qcow2")}
	local := func(serial, overlay string) vm.Disk {
		return vm.Disk{Size: 2 * gib, Bus: vm.NVMe, Serial: serial, Overlay: filepath.Join(dir, overlay)}
	}
	theirs, theirDigest := diskWithData(t)
	config := cluster.NodeConfig(name)
	config.Storage.Ephemeral = &manifests.Ephemeral{Disks: []string{nvmeID + "a", nvmeID + "theirs", nvmeID + "b"}}

	var identity string
	const readIdentity = "cd /var/lib/kubelet; sha256sum config.yaml pki/kubelet-client-current.pem pki/kubelet.key"
	boot := func(t *testing.T, disks ...vm.Disk) *harness.Guest {
		g := harness.Boot(t, vm.Config{Disks: append([]vm.Disk{root, theirs}, disks...), FwCfg: harness.FwCfg(t, config)})
		t.Log(g.Sh(t, "timeout 300 nodebake-agent status --wait"))
		cluster.AwaitReady(t, name, g)
		if identity == "" {
			identity = g.Sh(t, readIdentity)
		}
		g.Expect(t, readIdentity, identity)
		g.Expect(t, "sha256sum <"+nvmeID+"theirs", theirDigest+"  -")
		g.Expect(t, "systemctl --failed --no-legend; systemctl is-active emergency.target || true", "inactive")
		// The pod's file in its emptyDir shows which file system kubelet's directory is on.
		got := cluster.RunPod(t, harness.Pod{Node: name, Image: harness.Layered,
			Script: "ls / | grep -x -e attrs -e x -e '.wh.*'; ls -A /opaque; grep -c '/dev/md.* /volume ' /proc/mounts || true"})
		if want := fmt.Sprintf("attrs\nnew\n%d", len(disks)/2); got != want {
			t.Errorf("the pod printed %q, want %q", got, want)
		}
		return g
	}

	ok := t.Run("two blank disks become an array", func(t *testing.T) {
		g := boot(t, local("a", "a1"), local("b", "b1"))
		checkOnArray(t, g)
		checkCopy(t, g)
		g.Expect(t, "grep -c 'nvme.n1 holds ext4' /var/lib/nodebake/status.json", "1")
		g.Sh(t, "echo kept >/var/lib/containerd/witness")
		// From here on the node has only its certificate.
		cluster.Kubectl(t, "delete", "secret", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token")
		g.PowerOff(t)
	})
	if !ok && identity == "" {
		t.FailNow()
	}
	t.Run("a reboot keeps the data, though the disks change places", func(t *testing.T) {
		g := boot(t, local("b", "b1"), local("a", "a1"))
		checkOnArray(t, g)
		g.Expect(t, "cat /var/lib/containerd/witness", "kept")
		g.Expect(t, "journalctl --boot --output=cat --identifier=containerd | grep -c 'containerd successfully booted'", "1")
		g.PowerOff(t)
	})
	t.Run("wiped disks are rebuilt", func(t *testing.T) {
		g := boot(t, local("a", "a2"), local("b", "b2"))
		checkOnArray(t, g)
		g.Sh(t, "test ! -e /var/lib/containerd/witness")
		g.PowerOff(t)
	})
	t.Run("without the disks the node runs from its root", func(t *testing.T) {
		g := boot(t)
		g.Expect(t, "findmnt --noheadings --output=TARGET --target /var/lib/containerd", map[bool]string{false: "/", true: "/var"}[harness.Sealed()])
		g.Expect(t, "grep -c 'stay on the root' /var/lib/nodebake/status.json", "1")
	})
}

// diskWithData returns a disk with someone's file system on it, and its digest.
func diskWithData(t *testing.T) (vm.Disk, string) {
	t.Helper()
	files, raw := t.TempDir(), filepath.Join(t.TempDir(), "theirs.raw")
	if err := os.WriteFile(filepath.Join(files, "thesis"), []byte("the only copy"), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Output(t, "mkfs.ext4", "-q", "-d", files, raw, "16M")
	data, err := os.ReadFile(raw)
	if err != nil {
		t.Fatal(err)
	}
	return vm.Disk{Image: raw, Bus: vm.NVMe, Serial: "theirs"}, fmt.Sprintf("%x", sha256.Sum256(data))
}

func checkOnArray(t *testing.T, g *harness.Guest) {
	t.Helper()
	g.Expect(t, "cat /sys/block/md*/md/{level,raid_disks}", "raid0\n2")
	g.Expect(t, `findmnt --list --noheadings --output=TARGET --source $(findmnt --noheadings --output=SOURCE /mnt/ephemeral) | grep -v /pods/ | sort`,
		"/mnt/ephemeral\n/usr/lib/nodebake/mounter/rootfs/var/lib/kubelet\n/var/lib/containerd\n/var/lib/kubelet\n/var/log/pods")
	g.Expect(t, "findmnt --noheadings --output=PROPAGATION /var/lib/kubelet; grep -c ' /mnt/ephemeral' /proc/mounts", "shared\n1")
}

// checkCopy compares the cached images' layers with those that the root still has.
func checkCopy(t *testing.T, g *harness.Guest) {
	t.Helper()
	const list = `list() { cd $1/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots
		find $baked -printf '%p %y %m %U:%G %l\n' -type f -printf '%p size=%s links=%n\n' | sort
		find $baked -print0 | sort -z | xargs -0 getfattr --no-dereference --dump --match=- --encoding=hex; }
		mkdir -p /run/root/var; mountpoint -q /run/root/var || mount --bind --make-private /var /run/root/var
		baked=$(ls /run/root/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots)
		`
	g.Sh(t, list+"diff <(list /run/root) <(list /)")
	moved := g.Sh(t, list+"list /; cd /; umount /run/root/var")
	for _, want := range []string{"/x c ", "trusted.overlay.opaque=", "security.capability=", "user.large="} {
		if !strings.Contains(moved, want) {
			t.Errorf("the moved layers have no %q", want)
		}
	}
}
