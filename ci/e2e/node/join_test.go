//go:build e2e

package node_test

import (
	"cmp"
	"strconv"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

func TestWorkerJoinsAndRunsCachedPod(t *testing.T) {
	const node, diskSize = "n1", 20 * gib
	image := worker(t)
	cluster := harness.StartCluster(t)
	g := harness.Boot(t, vm.Config{
		Disks: []vm.Disk{{Image: image.Raw, Size: diskSize}},
		FwCfg: harness.FwCfg(t, cluster.NodeConfig(node)),
	})
	cluster.AwaitReady(t, node, g)

	t.Run("booted by UEFI from virtio-blk", func(t *testing.T) {
		g.Sh(t, "test -d /sys/firmware/efi")
		checkRootDriver(t, g, "virtio_blk")
	})
	t.Run("joined by TLS bootstrap", func(t *testing.T) {
		got := cluster.Kubectl(t, "get", "csr", "--output", "jsonpath={.items[*].spec.username} {.items[*].status.conditions[*].type}")
		if want := "system:bootstrap:abcdef Approved"; got != want {
			t.Errorf("the certificate requests are %q, want %q", got, want)
		}
		g.Sh(t, "nodebake-agent status --wait; test -f "+paths.ProvisionCompleteLink)
	})
	t.Run("root grew before kubelet started", func(t *testing.T) {
		checkRootFills(t, g, diskSize)
		grown := number(t, g.Sh(t, "systemctl show --value -p ExecMainExitTimestampMonotonic systemd-growfs-root"))
		started := number(t, g.Sh(t, "systemctl show --value -p ExecMainStartTimestampMonotonic kubelet"))
		if grown == 0 || grown > started {
			t.Errorf("growth ended at %d µs and kubelet started at %d", grown, started)
		}
		g.Expect(t, "systemctl show --value -p NRestarts kubelet", "0")
		capacity := cluster.Kubectl(t, "get", "node", node, "--output", "jsonpath={.status.capacity.ephemeral-storage}")
		if number(t, strings.TrimSuffix(capacity, "Ki"))<<10 < diskSize/10*9 {
			t.Errorf("kubelet sees a disk of %s", capacity)
		}
	})
	t.Run("pod runs with no pull", func(t *testing.T) {
		got := cluster.RunPod(t, harness.Pod{Node: node, Script: "ip -4 -o address show eth0"})
		if !strings.Contains(got, "inet 10.244.0.") {
			t.Errorf("the pod has no address on the bridge: %q", got)
		}
	})
	t.Run("defaults", func(t *testing.T) { cluster.ExpectDefaults(t, node, "worker", g) })
	t.Run("isolation", func(t *testing.T) { checkIsolation(t, cluster, node) })
	t.Run("whiteouts", func(t *testing.T) { checkWhiteouts(t, cluster, node) })
	t.Run("DNS with systemd-resolved", func(t *testing.T) {
		g.Expect(t, "systemctl is-active systemd-resolved", "active")
		checkResolvConf(t, g)
	})
	t.Run("no apt", func(t *testing.T) {
		if timers := g.Sh(t, "systemctl list-timers --no-legend"); strings.Contains(timers, "apt") {
			t.Errorf("an apt timer is active:\n%s", timers)
		}
		g.Expect(t, `journalctl --field=UNIT | sed -n '/^apt\|^unattended/p'`, "")
	})
	t.Run("no failed units", func(t *testing.T) { checkRunning(t, g) })
	t.Run("udev's two passes miss no device", func(t *testing.T) {
		g.Expect(t, `set -f
			listed() { $(systemctl show --value -p ExecStart "$1" | sed 's/.*argv..=//; s/ ;.*//') --dry-run --verbose; }
			udevadm trigger --type=all --dry-run --verbose | sort -u >/run/all-devices
			{ listed systemd-udev-trigger; listed nodebake-udev-trigger; } | sort -u | comm -23 /run/all-devices -
			systemctl is-active nodebake-udev-trigger`, "active")
	})
	t.Run("a containerd fragment and a restart", func(t *testing.T) {
		g.Sh(t, dropFragment("50-late.toml", runtimeFragment(2, "late")))
		checkRuntimeRunsPod(t, cluster, node, "late")
		g.Sh(t, "rm /etc/containerd/conf.d/50-late.toml") // it would count as drift
	})
	t.Run("drift", func(t *testing.T) { checkDrift(t, g) })
}

// checkDrift leaves the node changed.
func checkDrift(t *testing.T, g *harness.Guest) {
	t.Helper()
	t.Log(g.Sh(t, "while test -e /var/lib/nodebake/cleanup.json; do sleep 1; done; nodebake-agent check --quick --all"))
	pause := g.Sh(t, "ls /var/lib/containerd/*.overlayfs/snapshots/*/fs/pause")
	g.Sh(t, `cd /etc/nodebake/kubernetes; cp kubelet new; echo >>new; mv new kubelet; touch /etc/systemd/system/extra.service; chmod 600 `+pause)
	g.Expect(t, "nodebake-agent check --quick | sed '$d' || echo $?", `added    /etc/systemd/system/extra.service
changed  `+paths.KubernetesDir+"/"+harness.Kubernetes+`/kubelet: content
changed  `+pause+": mode 0600, not 0755\n179")
}

func TestVerifyBoot(t *testing.T) { checkVerifyBoot(t, worker(t)) }

func checkVerifyBoot(t *testing.T, image harness.Image) {
	t.Helper()
	r := harness.Nodebake(t, t.TempDir(), "verify", cmp.Or(image.Raw, image.QCOW2), "--boot", "--timeout", "20m")
	if r.ExitCode != 0 {
		t.Fatal(r)
	}
	t.Log("\n" + r.Stdout)
	for _, want := range []string{"root grown", "agent succeeded", "version " + harness.Kubernetes, image.Manifest.SandboxImage, "no failed units", "No drift"} {
		if !strings.Contains(r.Stdout, want) {
			t.Errorf("the table does not mention %q", want)
		}
	}
}

func checkRunning(t *testing.T, g *harness.Guest) {
	t.Helper()
	g.Expect(t, "systemctl is-system-running --wait || systemctl --failed", "running")
}

// checkRootDriver requires a driver on the way from the root's partition to the bus.
func checkRootDriver(t *testing.T, g *harness.Guest, driver string) {
	t.Helper()
	g.Sh(t, `udevadm info --attribute-walk "/sys/dev/block/$(stat -c %Hd:%Ld /)" | grep DRIVERS | grep '"`+driver+`"'`)
}

func checkRootFills(t *testing.T, g *harness.Guest, diskSize int64) {
	t.Helper()
	if size := number(t, g.Sh(t, "echo $(($(stat -f -c '%b * %S' /)))")); size < diskSize/10*9 {
		t.Errorf("the root has %d bytes of the disk's %d", size, diskSize)
	}
}

func checkWhiteouts(t *testing.T, cluster *harness.Cluster, node string) {
	t.Helper()
	got := cluster.RunPod(t, harness.Pod{Node: node, Image: harness.Layered, Script: "ls / | grep -x -e attrs -e x -e '.wh.*'; ls -A /opaque; test ! -e /x"})
	if want := "attrs\nnew"; got != want {
		t.Errorf("the container sees %q, want %q", got, want)
	}
}

// checkResolvConf requires that kubelet's resolv.conf name the server that DHCP offered, and none on loopback.
func checkResolvConf(t *testing.T, g *harness.Guest) {
	t.Helper()
	conf := g.Sh(t, `cat "$(sed -n 's/.*resolvConf"\?: *"\?\([^",]*\).*/\1/p' /var/lib/kubelet/config.yaml)"`)
	if !strings.Contains(conf+"\n", "nameserver "+vm.DNSAddress+"\n") || strings.Contains(conf, "nameserver 127.") {
		t.Errorf("kubelet's resolv.conf is:\n%s", conf)
	}
}

func number(t *testing.T, s string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}
