//go:build e2e && slow && linux

package storage_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
)

// undo leaves the guest as a reboot does, but for arrays and volume groups.
const undo = `systemctl stop nodebake-agent kubelet containerd
	for dir in /usr/lib/nodebake/mounter/rootfs/var/lib/kubelet /var/lib/{containerd,kubelet,etcd,etcddisk} /var/log/pods /mnt/ephemeral /run/nodebake/disks/*; do
		if mountpoint -q $dir; then umount --recursive $dir; fi
	done
	rm -f /run/nodebake/storage.ready
	`

// lab is a guest on which the agent is run by hand, with three spare disks.
type lab struct{ *harness.Guest }

// provision starts afresh, but for what is on the disks.
func (l lab) provision(t *testing.T, config string) vm.Result {
	t.Helper()
	return l.Try(t, undo+"rm -f /var/lib/nodebake/provision.complete\ncat >/run/config <<'END'\n"+config+
		"\nEND\ntimeout 120 nodebake-agent run --platform local --retries 0 --config /run/config")
}

func (l lab) ephemeral(t *testing.T, settings string) {
	t.Helper()
	r := l.provision(t, fmt.Sprintf("apiVersion: nodebake/v1\nkind: Node\nrole: standalone\nstorage: {ephemeral: {disks: [%[1]sa, %[1]sb], %s}}", nvmeID, settings))
	if r.ExitCode != 0 {
		t.Fatal(r.Output)
	}
}

// restore runs the agent as on a later boot, after the given damage.
func (l lab) restore(t *testing.T, damage string) {
	t.Helper()
	l.Sh(t, undo+damage+"\ntimeout 120 nodebake-agent run --platform local --retries 0")
}

func (l lab) wipe(t *testing.T) {
	t.Helper()
	l.Sh(t, undo+"vgchange -an; mdadm --stop --scan; blkdiscard -f -z -l 1M "+nvmeID+"a; blkdiscard -f -z -l 1M "+nvmeID+"b")
}

const whereIsStore = "findmnt --noheadings --output=FSTYPE /var/lib/containerd; lsblk --noheadings --nodeps --output=TYPE $(findmnt --noheadings --output=SOURCE /mnt/ephemeral); ls /var/lib/containerd | grep witness || true"

// TestLayouts tries the other layouts and file systems, and disks in between states, with the real tools.
func TestLayouts(t *testing.T) {
	l := lab{harness.Boot(t, vm.Config{Disks: []vm.Disk{
		{Image: image(t).Raw, Size: 10 * gib},
		{Size: gib, Bus: vm.NVMe, Serial: "a"}, {Size: gib, Bus: vm.NVMe, Serial: "b"}, {Size: gib, Bus: vm.VirtioSCSI, Serial: "data"},
	}})}
	l.Try(t, "timeout 200 nodebake-agent status --wait")

	t.Run("LVM and XFS", func(t *testing.T) {
		defer l.wipe(t)
		l.ephemeral(t, "layout: lvm, filesystem: xfs")
		checkCopy(t, l.Guest)
		l.Sh(t, "touch /var/lib/containerd/witness")
		l.restore(t, "vgchange -an")
		l.Expect(t, whereIsStore, "xfs\nlvm\nwitness")
		l.restore(t, "vgchange -an; blkdiscard -f -z -l 1M "+nvmeID+"b")
		l.Expect(t, whereIsStore, "xfs\nlvm")
	})
	t.Run("RAID 0 and btrfs", func(t *testing.T) {
		defer l.wipe(t)
		l.ephemeral(t, "filesystem: btrfs")
		checkCopy(t, l.Guest)
		l.Sh(t, "touch /var/lib/containerd/witness")
		l.restore(t, "mdadm --stop --scan")
		l.Expect(t, whereIsStore, "btrfs\nraid0\nwitness")
		// udev leaves the disk that is left in an array that cannot start.
		l.restore(t, "mdadm --stop --scan; blkdiscard -f -z -l 1M "+nvmeID+"b; mdadm --incremental "+nvmeID+"a || true")
		l.Expect(t, whereIsStore, "btrfs\nraid0")
	})
	t.Run("Cluster API's disk for etcd on Azure", func(t *testing.T) {
		// QEMU has no VMBus, so the rule is made to match its SCSI controller.
		l.Sh(t, `mkdir -p /run/udev/rules.d
			sed 's/f8b3781b-[0-9a-f-]*/virtio*/' /usr/lib/udev/rules.d/66-nodebake-azure-disks.rules >/run/udev/rules.d/66-nodebake-azure-disks.rules
			udevadm control --reload; udevadm trigger --settle /dev/sda`)
		r := l.provision(t, `#cloud-config
disk_setup:
  /dev/disk/azure/scsi1/lun0: {table_type: gpt, layout: true, overwrite: false}
fs_setup:
  - {label: etcd_disk, filesystem: ext4, device: /dev/disk/azure/scsi1/lun0, extra_opts: [-E, "lazy_itable_init=1,lazy_journal_init=1"]}
  - {label: ephemeral0, filesystem: ext4, device: ephemeral0.1, replace_fs: ntfs}
mounts:
  - [LABEL=etcd_disk, /var/lib/etcddisk]
runcmd:
  - mkdir -p /var/lib/etcddisk/etcd/member`)
		if r.ExitCode != 0 {
			t.Fatal(r.Output)
		}
		l.restore(t, "")
		l.Expect(t, "findmnt --noheadings --output=SOURCE /var/lib/etcddisk; ls /var/lib/etcddisk/etcd", "/dev/sda1\nmember")
		l.Expect(t, "readlink -f /dev/disk/azure/scsi1/lun0-part1 /dev/disk/azure/data/by-lun/0", "/dev/sda1\n/dev/sda")
	})
	t.Run("kubelet does not start without the etcd disk", func(t *testing.T) {
		const config = "apiVersion: nodebake/v1\nkind: Node\nrole: standalone\ncontrolPlane: {etcdDisk: %s}"
		if r := l.provision(t, fmt.Sprintf(config, "/dev/sda")); r.ExitCode != 170 || !strings.Contains(r.Output, "has partitions") {
			t.Errorf("with a partitioned disk: %+v", r)
		}
		if r := l.provision(t, fmt.Sprintf(config, "/dev/vda1")); r.ExitCode != 170 || !strings.Contains(r.Output, "is on the root's disk") {
			t.Errorf("with a partition of the root's disk: %+v", r)
		}
		l.Expect(t, "touch /var/lib/kubelet/kubeadm-flags.env; systemctl start kubelet; rm /var/lib/kubelet/kubeadm-flags.env; systemctl is-active kubelet || true", "inactive")
		if r := l.provision(t, fmt.Sprintf(config, nvmeID+"a")); r.ExitCode != 0 {
			t.Fatalf("with a blank disk: %+v", r)
		}
		l.Expect(t, "findmnt --noheadings --output=LABEL /var/lib/etcd; stat --format=%a /var/lib/etcd; ls -A /var/lib/etcd", "etcd\n700")
		l.Sh(t, "mkdir /var/lib/etcd/member")
		l.restore(t, "")
		l.Expect(t, "ls -A /var/lib/etcd; systemctl is-active kubelet", "member\nactive")
	})
}
