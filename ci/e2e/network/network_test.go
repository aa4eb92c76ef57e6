//go:build e2e && slow && linux

package network_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/ci/internal/harness"
	"github.com/nodebake/nodebake/internal/build/vm"
	"github.com/nodebake/nodebake/internal/spec/paths"
	"github.com/nodebake/nodebake/internal/testenv"
	"github.com/nodebake/nodebake/manifests"
)

const node = "n1"

func worker(t *testing.T) harness.Image {
	t.Helper()
	return harness.Build(t, harness.Stock(t, "worker")+"\nimages: ["+harness.Busybox+", "+harness.Layered+"]\n")
}

// await waits for a shell condition to hold in the guest, and shows its network if it does not.
func await(t *testing.T, g *harness.Guest, condition string) {
	t.Helper()
	g.Sh(t, `for _ in $(seq 150); do if `+condition+`; then exit 0; fi; sleep 1; done
		ip -d address; ip route; ip -6 route; journalctl -b -n 50 -o short-monotonic -u systemd-networkd -u nodebake-agent; exit 1`)
}

func awaitAgent(t *testing.T, g *harness.Guest) {
	t.Helper()
	await(t, g, "test -e "+paths.ProvisionComplete)
}

func wantAddresses(t *testing.T, c *harness.Cluster, want string) {
	t.Helper()
	if got := c.Kubectl(t, "get", "node", node, "--output", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`); got != want {
		t.Errorf("the Node's addresses are %q, want %q", got, want)
	}
}

const (
	nodeIP = `grep -o -- '--node-ip=[^ "]*' /run/nodebake/kubelet.env`
	search = "grep ^search /run/nodebake/resolv.conf"
	// complaints are networkd's about its files.
	complaints = `journalctl -b -o cat -u systemd-networkd | sed -n '/\.net\(work\|dev\):/p'`
)

// reprovision runs the agent again, with another node config.
func reprovision(t *testing.T, g *harness.Guest, config manifests.NodeConfig) {
	t.Helper()
	g.Sh(t, fmt.Sprintf("rm -f %s; echo '%s' >/run/node.json; timeout 90 nodebake-agent run --platform local --config /run/node.json --retries 1",
		paths.ProvisionComplete, harness.JSON(t, config)))
}

func TestDHCP(t *testing.T) {
	image, cluster, lan := worker(t), harness.StartCluster(t), newLAN(t)
	tap := lan.tap(t, 0, vm.HostAddress+"/24", "fd00:2::2/64")
	expose(t, cluster)
	offer := func(t *testing.T, mtu string) {
		serveDHCP(t, tap, "--dhcp-range=10.0.2.100,10.0.2.200", "--dhcp-host="+firstMAC+",10.0.2.100", "--dhcp-option=option:mtu,"+mtu,
			"--dhcp-option=option:dns-server,10.0.2.3", "--dhcp-option=option:domain-name,dhcp.example", "--enable-ra", "--dhcp-range=fd00:2::,ra-only")
	}
	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{{Image: image.Raw, Size: 8 << 30}}, NICs: lan.twoCards(), FwCfg: harness.FwCfg(t, cluster.NodeConfig(node))})

	if !t.Run("the server starts 60 s late and offers MTU 1460", func(t *testing.T) {
		await(t, g, `grep -qs '"exitCode": 50' `+paths.Status+" && test $(cut -d. -f1 /proc/uptime) -ge 60")
		offer(t, "1460")
		awaitAgent(t, g)
		cluster.AwaitReady(t, node, g)
		g.Expect(t, "cat /sys/class/net/eth0/mtu", "1460")
		g.Sh(t, `grep -q '"mtu": 1460' /etc/cni/net.d/10-nodebake.conflist`)
		g.Expect(t, search, "search dhcp.example")

		t.Run("routers are heard although forwarding is on", func(t *testing.T) {
			g.Expect(t, "cat /proc/sys/net/ipv6/conf/eth0/forwarding", "1")
			await(t, g, "ip -6 route show default | grep -q 'proto ra' && ip address show eth0 | grep -q fd00:2::")
		})
		t.Run("the node stays single-stack", func(t *testing.T) {
			g.Sh(t, "nodebake-agent status --wait; nodebake-agent run --platform local")
			g.Expect(t, nodeIP, "--node-ip=10.0.2.100")
			wantAddresses(t, cluster, "10.0.2.100")
		})
		t.Run("the second NIC is left alone", func(t *testing.T) {
			g.Expect(t, "cat /sys/class/net/eth1/operstate; ip -o address show eth1; networkctl list --no-legend eth1 | grep -o unmanaged", "down\nunmanaged")
		})
	}) && g.Try(t, "test -e "+paths.ProvisionComplete).ExitCode != 0 {
		t.FailNow()
	}

	offer(t, "9001")
	t.Run("the next lease has MTU 9001", func(t *testing.T) {
		g.Sh(t, "ip link set eth0 down; sleep 6; ip link set eth0 up")
		await(t, g, "grep -qx 9001 /sys/class/net/eth0/mtu && ip address show eth0 | grep -q 10.0.2.100")
	})
	t.Run("a static address replaces the lease", func(t *testing.T) {
		config := cluster.NodeConfig(node)
		config.Network.SearchDomains = []string{"corp.example"}
		config.Network.Interfaces = []manifests.Interface{{
			Match: []string{firstMAC}, Addresses: []string{"10.0.2.50/24"}, Gateway: []string{vm.HostAddress}, DNS: []string{"10.0.2.53"}, MTU: 1400,
		}}
		reprovision(t, g, config)
		g.Expect(t, nodeIP, "--node-ip=10.0.2.50")
		g.Expect(t, "ip -4 -o address show eth0 | grep -o 'inet [^ ]*'; cat /sys/class/net/eth0/mtu", "inet 10.0.2.50/24\n1400")
		g.Expect(t, search+"; grep ^search /etc/resolv.conf", "search corp.example\nsearch corp.example")
		g.Sh(t, "grep -qx 'nameserver 10.0.2.53' /run/nodebake/resolv.conf")
	})
	t.Run("IPv6 only, on a bond of a pattern", func(t *testing.T) {
		config := cluster.NodeConfig(node)
		config.Role, config.Cluster = manifests.RoleStandalone, manifests.Cluster{}
		config.Network = manifests.Network{Bridge: "fd00:244::/64", Interfaces: []manifests.Interface{{
			Match: []string{"eth*"}, Bond: &manifests.Bond{Mode: "active-backup"}, Addresses: []string{"fd00:2::50/64"}, Gateway: []string{"fd00:2::2"},
		}}}
		reprovision(t, g, config)
		g.Expect(t, nodeIP, "--node-ip=fd00:2::50")
		await(t, g, "test $(wc -w </sys/class/net/bond0/bonding/slaves) = 2")
		g.Expect(t, "ip -4 -o address show eth0; ip -4 -o address show bond0", "")
	})
	g.Expect(t, complaints, "")
}

const seedNetwork = `version: 2
ethernets:
  a: {match: {macaddress: "` + firstMAC + `"}, wakeonlan: true}
  b: {match: {macaddress: "` + secondMAC + `"}}
bonds:
  bond0: {interfaces: [a, b], parameters: {mode: active-backup, primary: a, mii-monitor-interval: 100}}
vlans:
  bond0.100:
    id: 100
    link: bond0
    mtu: 1450
    addresses: [10.0.2.10/24, "fd00:2::10/64"]
    routes: [{to: default, via: 10.0.2.2}, {to: default, via: "fd00:2::2"}]
    nameservers: {addresses: [10.0.2.53], search: [seed.example]}
`

func cidata(t *testing.T, userData []byte) string {
	t.Helper()
	dir, iso := t.TempDir(), filepath.Join(t.TempDir(), "seed.iso")
	for name, data := range map[string]string{"user-data": string(userData), "meta-data": "instance-id: test\n", "network-config": seedNetwork} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
	testenv.Output(t, "genisoimage", "-quiet", "-o", iso, "-V", "cidata", "-J", "-r", dir)
	return iso
}

func TestStaticDualStackOnVLANOverBond(t *testing.T) {
	image, cluster, lan := worker(t), harness.StartCluster(t), newLAN(t)
	lan.tap(t, 100, vm.HostAddress+"/24", "fd00:2::2/64")
	expose(t, cluster)
	// The untagged network tempts eth0 with a lease.
	serveDHCP(t, lan.tap(t, 0, "192.168.9.1/24"), "--dhcp-range=192.168.9.100,192.168.9.200")
	config := cluster.NodeConfig(node)
	config.Network = manifests.Network{Bridge: "10.244.0.0/24,fd00:244::/64", SearchDomains: []string{"corp.example"}}
	root := vm.Disk{Image: image.Raw, Size: 8 << 30, Overlay: filepath.Join(t.TempDir(), "root.qcow2")}
	const reachHost = "ip -6 neigh flush all; (curl -sm 3 'http://[fd00:2::2]:9'; test $? = 7) && ip -6 neigh show fd00:2::2 | grep -q lladdr"

	g := harness.Boot(t, vm.Config{Disks: []vm.Disk{root, {Image: cidata(t, harness.JSON(t, config))}}, NICs: lan.twoCards()})
	awaitAgent(t, g)
	cluster.AwaitReady(t, node, g)
	t.Run("joins with both addresses", func(t *testing.T) {
		wantAddresses(t, cluster, "10.0.2.10 fd00:2::10")
		g.Expect(t, "ip -o address show eth0; ip -o address show eth1; ip -o address show bond0; "+complaints, "")
		g.Sh(t, "journalctl -b -u nodebake-agent | grep ethernets.a.wakeonlan")
	})
	t.Run("pods get both families and the search domains", func(t *testing.T) {
		got := cluster.RunPod(t, harness.Pod{Node: node, Script: "cat /etc/resolv.conf; ip address show eth0"})
		for _, want := range []string{"cluster.local corp.example seed.example", "inet 10.244.0.", "inet6 fd00:244::", "mtu 1450"} {
			if !strings.Contains(got, want) {
				t.Errorf("%q is missing from:\n%s", want, got)
			}
		}
	})
	t.Run("the bond outlives a member", func(t *testing.T) {
		g.Sh(t, "ip link set eth0 down")
		await(t, g, "grep -qx eth1 /sys/class/net/bond0/bonding/active_slave && { "+reachHost+"; }")
	})
	g.PowerOff(t)

	t.Run("the next boot needs neither the volume nor the agent", func(t *testing.T) {
		// A sealed root would discard a mask.
		noAgent := map[string][]byte{"systemd.unit-dropin.nodebake-agent.service": []byte("[Unit]\nConditionPathExists=/nowhere\n")}
		g := harness.Boot(t, vm.Config{Disks: []vm.Disk{root}, NICs: lan.twoCards(), Credentials: noAgent})
		await(t, g, "ip address show bond0.100 | grep -q 10.0.2.10/24 && { "+reachHost+"; }")
		g.Sh(t, "test ! -e /run/nodebake/kubelet.env; nodebake-agent run --platform local --retries 0")
		g.Expect(t, nodeIP+"; "+search, "--node-ip=10.0.2.10,fd00:2::10\nsearch corp.example seed.example")
	})
}
