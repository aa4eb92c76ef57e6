//go:build e2e && slow

package node_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

// TestLifecycle boots one image three times, once on each bus: as a node, as
// that node again after a shutdown, and as a second copy that has no config.
func TestLifecycle(t *testing.T) {
	n := labNode{name: "n1", image: lab(t, manifests.VersionAuto, ""), cluster: harness.StartCluster(t)}
	root := vm.Disk{Image: n.image.Raw, Size: 20 * gib, Overlay: filepath.Join(t.TempDir(), "root.qcow2")}
	var first identity

	t.Run("first boot, from virtio-scsi with cidata", func(t *testing.T) {
		root.Bus = vm.VirtioSCSI
		seed := vm.Disk{Image: cidata(t, harness.JSON(t, n.cluster.NodeConfig(n.name)))}
		n.Guest = harness.Boot(t, vm.Config{Disks: []vm.Disk{root, seed}})
		n.cluster.AwaitReady(t, n.name, n.Guest)
		checkRootDriver(t, n.Guest, "virtio_scsi")
		checkRunning(t, n.Guest)
		first = readIdentity(t, n.Guest)
		n.Expect(t, "cat /var/lib/first-boot", "ran")

		n.checkRuntime(t, "2.", harness.Kubernetes)
		t.Run("xattrs of a package and of a layer", func(t *testing.T) {
			checkXattr(t, n.Guest, "/usr/bin/mtr-packet", "security.capability", netRaw)
			checkAttrs(t, n.Guest, "/opt/lab/attrs")
		})
		t.Run("NFS through the mounter", n.checkNFS)
		t.Run("growing again changes nothing", func(t *testing.T) {
			checkRootFills(t, n.Guest, root.Size)
			const state = `{ head -c 32K /dev/sda; tail -c 32K /dev/sda; stat -f -c %b /; } | sha256sum`
			before := n.Sh(t, state)
			n.Sh(t, "systemd-repart --dry-run=no; systemctl restart systemd-growfs-root")
			n.Expect(t, state, before)
		})
		t.Run("networkd leaves foreign rules and routes", func(t *testing.T) { checkForeignRoutes(t, n.Guest) })
		n.PowerOff(t)
	})
	if first.machineID == "" {
		t.FailNow()
	}

	t.Run("second boot, from virtio-blk on a disk enlarged again", func(t *testing.T) {
		root.Bus, root.Size = vm.VirtioBlk, 40*gib
		n.Guest = harness.Boot(t, vm.Config{Disks: []vm.Disk{root, {Size: 4 * gib, Serial: "spare"}}})
		n.cluster.AwaitReady(t, n.name, n.Guest)
		checkRootDriver(t, n.Guest, "virtio_blk")
		checkRunning(t, n.Guest)
		checkRootFills(t, n.Guest, root.Size)
		if again := readIdentity(t, n.Guest); again != first {
			t.Errorf("the identity changed from %+v to %+v", first, again)
		}
		n.Expect(t, "cat /var/lib/first-boot", "ran")
		t.Run("metrics", n.checkMetrics)
		t.Run("no drift", func(t *testing.T) { n.Sh(t, "nodebake-agent check --quick") })
		t.Run("store moved to a blank disk", n.checkMovedStore)
	})

	t.Run("another copy, from NVMe of 2 TiB with no config", func(t *testing.T) {
		disk := vm.Disk{Image: n.image.Raw, Size: 2048 * gib, Bus: vm.NVMe, Overlay: filepath.Join(t.TempDir(), "root.qcow2")}
		g := harness.Boot(t, vm.Config{Disks: []vm.Disk{disk}})
		checkRunning(t, g)
		g.Expect(t, "systemctl is-active multi-user.target kubelet || true", "active\ninactive")
		checkRootDriver(t, g, "nvme")
		checkRootFills(t, g, disk.Size)
		other := readIdentity(t, g)
		if other.machineID == first.machineID || other.dhcpClientID == first.dhcpClientID {
			t.Errorf("two copies are %+v and %+v", first, other)
		}
		for key := range strings.Lines(other.hostKeys) {
			if strings.Contains(first.hostKeys, strings.TrimSpace(key)) {
				t.Errorf("both copies have the host key %s", key)
			}
		}
		g.PowerOff(t)
		checkDisk(t, disk.Overlay)
	})
}

// cidata returns a NoCloud volume.
func cidata(t *testing.T, userData []byte) string {
	t.Helper()
	dir, iso := t.TempDir(), filepath.Join(t.TempDir(), "seed.iso")
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "user-data"), userData, 0o600),
		os.WriteFile(filepath.Join(dir, "meta-data"), []byte("instance-id: test\n"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	testenv.Output(t, "genisoimage", "-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", iso, dir)
	return iso
}

// identity is what must differ between machines, and last on each.
type identity struct{ machineID, dhcpClientID, hostKeys string }

// readIdentity takes the host keys from sshd itself. Every guest has the same
// MAC address, so a DHCP identity that differs comes from the image.
func readIdentity(t *testing.T, g *harness.Guest) identity {
	t.Helper()
	var id identity
	harness.Eventually(t, "a DHCP lease", func() error {
		r := g.Try(t, "grep -h ^CLIENTID= /run/systemd/netif/leases/*")
		id.dhcpClientID = r.Output
		if r.ExitCode != 0 {
			return fmt.Errorf("found none: %s", r.Output)
		}
		return nil
	})
	id.machineID = g.Sh(t, "grep -x '[0-9a-f]\\{32\\}' /etc/machine-id")
	g.AwaitUnits(t)
	id.hostKeys = g.Sh(t, "ssh-keyscan -T 60 "+vm.GuestAddress+" 2>&1 | grep -v '^#' | cut -d' ' -f2- | sort")
	if !strings.Contains(id.hostKeys, "ssh-ed25519 ") {
		t.Errorf("sshd offers the keys %q", id.hostKeys)
	}
	return id
}

// checkForeignRoutes adds what a CNI would, on the interface that networkd manages.
func checkForeignRoutes(t *testing.T, g *harness.Guest) {
	const show = "ip rule list priority 512; ip route list 192.0.2.0/24; ip route list table 77"
	g.Sh(t, "ip rule add priority 512 to 192.0.2.7 table 77; ip route add 192.0.2.0/24 via "+vm.HostAddress+"; ip route add default via "+vm.HostAddress+" table 77")
	before := g.Sh(t, show)
	g.Sh(t, "systemctl restart systemd-networkd; /usr/lib/systemd/systemd-networkd-wait-online --any --ipv4 --operational-state=routable")
	g.Expect(t, show, before)
}

// checkDisk has sgdisk and e2fsck judge a disk that a guest has left.
func checkDisk(t *testing.T, overlay string) {
	t.Helper()
	raw := filepath.Join(t.TempDir(), "sparse.raw")
	testenv.Output(t, "qemu-img", "convert", "-f", "qcow2", "-O", "raw", overlay, raw)
	if out := testenv.Output(t, "sgdisk", "-v", raw); !strings.Contains(out, "No problems found") {
		t.Errorf("sgdisk says:\n%s", out)
	}
	start := regexp.MustCompile(`First sector: (\d+)`).FindStringSubmatch(testenv.Output(t, "sgdisk", "-i", "2", raw))
	if start == nil {
		t.Fatal("the disk has no second partition")
	}
	if out := testenv.Output(t, "e2fsck", "-fn", fmt.Sprintf("%s?offset=%d", raw, 512*number(t, start[1]))); strings.Contains(out, "? no") {
		t.Errorf("e2fsck would repair something:\n%s", out)
	}
}
