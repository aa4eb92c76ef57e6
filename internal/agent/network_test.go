package agent

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/networkd"
)

const (
	reloadNetworkd = "systemctl reload-or-restart systemd-networkd.service"
	namedWorker    = worker + "node: {name: n1}\n"
	staticSeed     = "version: 2\nethernets: {eth0: {addresses: [192.0.2.10/24], gateway4: 192.0.2.1, wakeonlan: true}}"
)

func TestAddressOnConfiguredInterfaces(t *testing.T) {
	const routed = "{match: eth0, addresses: 192.0.2.10/24, gateway: 192.0.2.1}"
	const storage = "{match: eth1, addresses: 172.16.0.2/24}"
	for name, c := range map[string]struct{ interfaces, nics, want string }{
		"not the lease from before":           {routed, "eth0 default 10.0.2.15", "the static address 192.0.2.10"},
		"nor beside the static address":       {routed, "eth0 0 10.0.2.15 192.0.2.10", "=192.0.2.10"},
		"nor without a gateway":               {"{match: eth0, addresses: 192.0.2.10/24}", "eth0 0 10.0.2.15", "the static address 192.0.2.10"},
		"nor on a member of a bond":           {"{match: eth*, bond: active-backup}", "eth0 0 10.0.2.15,bond0 1 10.0.2.16", "=10.0.2.16"},
		"a gateway beats eth0's lease":        {"{match: eth1, addresses: 192.0.2.10/24, gateway: 192.0.2.1}", "eth0 default 10.0.2.15,eth1 0 192.0.2.10", "=192.0.2.10"},
		"eth0 beats a storage network":        {storage, "eth0 default 10.0.2.15,eth1 0 172.16.0.2", "=10.0.2.15"},
		"however late its lease is":           {storage, "eth0 default,eth1 0 172.16.0.2", "a lease from DHCP for eth0"},
		"a dead storage network is tolerated": {storage, "eth0 default 10.0.2.15,eth1 0", "=10.0.2.15"},
		"eth0 beats a second lease":           {"{match: eth1}", "eth1 0 172.16.0.2,eth0 default 10.0.2.15", "=10.0.2.15"},
		"but need not have one":               {"{match: eth1}", "eth0 default,eth1 0 172.16.0.2", "=172.16.0.2"},
		"never a CNI's interface":             {"{match: eth0}", "eth0 0,cni0 none 10.244.0.1", "no network interface has an address"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.configure(namedWorker + "network: {interfaces: [" + c.interfaces + "]}")
			m.attach(strings.Split(c.nics, ",")...)
			err := m.run(m.options())
			wantIn(t, fmt.Sprintf("=%s %v", m.nodeIP(), err), c.want)
		})
	}
}

func TestDualStackOnlyWhenAskedFor(t *testing.T) {
	const both, dual = "eth0 default fe80::1 fd00::15 10.0.2.15", "10.244.0.0/24,fd00:244::/64"
	for _, c := range []struct{ bridge, nic, want string }{
		{"10.244.0.0/24", both, "10.0.2.15"},
		{dual, both, "10.0.2.15,fd00::15"},
		{"fd00:244::/64,10.244.0.0/24", both, "fd00::15,10.0.2.15"},
		{dual, "eth0 default fe80::1 10.0.2.15", "10.0.2.15"},
	} {
		m := newMachine(t)
		m.configure(namedWorker + "network: {bridge: '" + c.bridge + "'}")
		// The families stay what they were, whatever a later boot has.
		for i, nic := range []string{c.nic, both} {
			m.boot(fmt.Sprint("boot-", i))
			m.attach(nic)
			m.provision()
			if m.nodeIP() != c.want {
				t.Errorf("boot %d with the bridge %s and %s: --node-ip is %s, want %s", i, c.bridge, nic, m.nodeIP(), c.want)
			}
		}
	}
}

func TestFamiliesFollowKubeadmConfig(t *testing.T) {
	const both = "eth0 default fd00::15 10.0.2.15"
	for _, c := range []struct{ services, node, nic, want string }{
		{"10.96.0.0/16", "{}", both, "=10.0.2.15 "},
		{"10.96.0.0/16,fd00:96::/112", "{}", both, "=10.0.2.15,fd00::15 "},
		{"fd00:96::/112,10.96.0.0/16", "{}", both, "=fd00::15,10.0.2.15 "},
		{"fd00:96::/112", "{}", both, "=fd00::15 "},
		{"fd00:96::/112", "{}", "eth0 default 10.0.2.15", "address: an IPv6 address"},
		{"10.96.0.0/16,fd00:96::/112", "{ip: [10.0.2.15]}", both, "=10.0.2.15 "},
		{"10.96.0.0/16", "{ip: ['::']}", both, "=fd00::15 "},
	} {
		m := newMachine(t)
		m.cluster.api.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch strings.TrimPrefix(r.URL.Path, configMaps) {
			case "kubelet-config":
				fmt.Fprint(w, `{"data": {"kubelet": "kind: KubeletConfiguration"}}`)
			case "kubeadm-config":
				fmt.Fprintf(w, `{"data": {"ClusterConfiguration": "networking: {serviceSubnet: '%s'}"}}`, c.services)
			default:
				m.cluster.ServeHTTP(w, r)
			}
		})
		m.configure(worker + "node: " + c.node)
		for _, boot := range []string{"boot-1", "boot-2"} {
			m.boot(boot)
			m.attach(c.nic)
			err := m.run(m.options())
			wantIn(t, fmt.Sprintf("%s: =%s %v", c.services, m.nodeIP(), err), c.want)
		}
	}
}

func TestSeedNetwork(t *testing.T) {
	t.Run("is applied once and lasts", func(t *testing.T) {
		m := newMachine(t)
		m.seed(staticSeed, namedWorker)
		for i, wantReload := range []bool{true, false} {
			m.boot(fmt.Sprint("boot-", i))
			m.attach("eth0 none 10.0.2.15 192.0.2.10")
			m.provision()
			if m.nodeIP() != "192.0.2.10" || slices.Contains(m.calls, reloadNetworkd) != wantReload {
				t.Errorf("boot %d: the address is %s after %q", i, m.nodeIP(), m.calls)
			}
		}
		wantIn(t, m.output.String(), "field=ethernets.eth0.wakeonlan")
	})
	t.Run("does not need good user data", func(t *testing.T) {
		m := newMachine(t)
		m.seed(staticSeed, header+"role: nonsense")
		wantIn(t, fmt.Sprint(m.run(m.options())), "step config failed")
		wantIn(t, m.files.Text(networkd.Dir+"/60-nodebake-seed-000.network"), "Address=192.0.2.10/24")
	})
	t.Run("is refused when bad", func(t *testing.T) {
		m := newMachine(t)
		m.seed(strings.Replace(staticSeed, "/24", "", 1), namedWorker)
		wantIn(t, fmt.Sprint(m.run(m.options())), "step seed-network failed (exit code 160)", "ethernets.eth0.addresses[0]")
	})
	t.Run("is not looked for beside fw_cfg", func(t *testing.T) {
		m := newMachine(t)
		m.configure(namedWorker)
		m.settle = func() { t.Error("the agent waited for udev") }
		m.provision()
	})
	t.Run("yields to the node config", func(t *testing.T) {
		m := newMachine(t)
		m.seed(staticSeed, namedWorker+"network: {interfaces: [{match: eth0}]}")
		m.attach("eth0 0 10.0.2.15")
		m.provision()
		wantIn(t, m.nodeIP(), "10.0.2.15")
	})
}

func TestNetworkdIsReloadedForEveryChange(t *testing.T) {
	m := newMachine(t)
	m.configure(namedWorker + "network: {interfaces: [{match: eth1, vlan: 7}], searchDomains: [a.example]}")
	m.attach("eth0 default 10.0.2.15")
	m.write(networkd.Dir+"/50-mine.network", "[Match]")
	m.networkdErr = errors.New("killed")
	wantIn(t, fmt.Sprint(m.run(m.options())), "exit code 50")

	m.networkdErr, m.calls = nil, nil
	m.provision()
	wantIn(t, strings.Join(m.calls, "\n"), reloadNetworkd)

	m.remove("/var/lib/nodebake/provision.complete")
	m.configure(namedWorker)
	m.calls = nil
	m.provision()
	wantIn(t, strings.Join(m.calls, "\n"), reloadNetworkd, "try-restart systemd-resolved")
	if left := m.files.Names(networkd.Dir); len(left) != 1 || m.files.Exists(resolvedDropIn) {
		t.Errorf("files are left: %s", left)
	}
}

func TestSearchDomainsWithoutResolved(t *testing.T) {
	m := newMachine(t)
	m.configure(namedWorker + "network: {searchDomains: [a.example, b.example]}")
	for _, boot := range []string{"boot-1", "boot-2"} {
		m.boot(boot)
		m.remove("/run/systemd/resolve")
		m.write("/run/systemd/netif/state", "DNS=10.0.0.53\nDOMAINS=dhcp.example b.example\n")
		m.provision()
		m.provision()
		for _, file := range []string{podResolvConf, hostResolvConf} {
			if got := m.files.Text(file); got != "nameserver 10.0.0.53\nsearch a.example b.example dhcp.example" {
				t.Errorf("in %s, %s is %q", boot, file, got)
			}
		}
	}
}

func TestStandaloneTakesLoopbackOnlyAfterUdevIsDone(t *testing.T) {
	for want, hasNIC := range map[string]bool{"10.0.2.15": true, "127.0.0.1": false} {
		m := newMachine(t)
		m.configure(header + "role: standalone\nnode: {name: n1}\nkubelet: {config: {healthzPort: $HEALTH}}\n")
		connected := m.nics
		m.nics = func() []host.Interface { return nil }
		if hasNIC {
			m.settle = func() { m.nics = connected }
		}
		m.provision()
		wantIn(t, m.files.Text(kubeletEnv), "--node-ip="+want)
	}
}

func TestPodsGetUpstreamDNSServers(t *testing.T) {
	for name, c := range map[string]struct {
		resolved   bool
		etc, wants string
	}{
		"systemd-resolved":        {true, "", "nameserver 10.0.2.3"},
		"masked":                  {false, "", "nameserver 10.0.0.53\nnameserver fd00::53\nsearch example.com"},
		"masked, own file":        {false, "nameserver 127.0.0.1\nnameserver 10.1.1.1\noptions ndots:2\n", "nameserver 10.1.1.1\noptions ndots:2"},
		"masked, local forwarder": {false, "nameserver 127.0.0.53\n", "nameserver 10.0.0.53\nnameserver fd00::53\nsearch example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newWorker(t)
			if c.etc != "" {
				must(t, m.files.WriteFile("/etc/resolv.conf", []byte(c.etc), 0o644))
			}
			for _, boot := range []string{"boot-1", "boot-2"} {
				m.boot(boot)
				if !c.resolved {
					m.remove("/run/systemd/resolve")
				}
				m.write("/run/systemd/netif/state", "OPER_STATE=routable\nDNS=10.0.0.53 fd00::53\nDOMAINS=example.com\n")
				m.provision()
				m.provision()
				wantIn(t, m.files.Text(kubeletConfigFile), `"resolvConf": "`+podResolvConf)
				if got := m.files.Text(podResolvConf); got != c.wants {
					t.Errorf("in %s kubelet is given %q, want %q", boot, got, c.wants)
				}
				wantIn(t, m.files.Text("/etc/resolv.conf"), "nameserver")
			}
		})
	}
}

func TestOwnProxyFileSurvivesReboot(t *testing.T) {
	m := newMachine(t)
	m.allow("systemctl stop", "systemctl start")
	m.configure("#cloud-config\nwrite_files: [{path: " + proxyEnvFile + ", content: HTTPS_PROXY=http://p}]")
	m.provision()
	m.boot("boot-2")
	m.provision()
	if !m.files.Exists(proxyEnvFile) {
		t.Error("it was removed")
	}
}
