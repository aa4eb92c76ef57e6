package network

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/host/hosttest"
	"github.com/nodebake/nodebake/internal/agent/networkd"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/manifests"
)

// chooseNow returns the addresses that one look at nics gives.
func chooseNow(t *testing.T, m *hosttest.Machine, server string, nics []host.Interface, timedOut bool) string {
	s, err := newSelector(m.Host, AddressRequest{Server: "https://" + server + ":6443"})
	hosttest.Must(t, err)
	s.nics, s.timedOut = nics, timedOut
	return fmt.Sprint(s.choose().ips)
}

func TestAddressWithoutConfiguredInterfaces(t *testing.T) {
	const routes = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\neth1\t00000000\t0101A8C0\t0003\t0\t0\t100\t00000000\n"
	type nics = []host.Interface
	for name, c := range map[string]struct {
		server   string
		nics     nics
		timedOut bool
		want     string
	}{
		"default route":           {"api", nics{hosttest.NIC(2, "eth0", "10.0.0.2"), hosttest.NIC(3, "eth1", "192.168.1.2")}, false, "[192.168.1.2]"},
		"else the oldest":         {"api", nics{hosttest.NIC(2, "eth0", "10.0.0.2"), hosttest.NIC(9, "cni0", "10.244.0.1")}, false, "[10.0.0.2]"},
		"never link-local":        {"api", nics{hosttest.NIC(2, "eth0", "169.254.3.3", "fe80::1")}, true, "[]"},
		"IPv6 waits for DHCP":     {"api", nics{hosttest.NIC(2, "eth0", "fd00::2")}, false, "[]"},
		"IPv6 when that is all":   {"api", nics{hosttest.NIC(2, "eth0", "fd00::2")}, true, "[fd00::2]"},
		"IPv4 for an IPv4 server": {"10.0.0.1", nics{hosttest.NIC(2, "eth0", "fd00::2")}, true, "[]"},
		"IPv6 for an IPv6 server": {"[fd00::1]", nics{hosttest.NIC(2, "eth0", "10.0.0.2", "fd00::2")}, false, "[fd00::2]"},
	} {
		m := hosttest.New(t)
		m.Write("/proc/net/route", routes)
		if got := chooseNow(t, m, c.server, c.nics, c.timedOut); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestStaticAddressesByFamilyAndSubnet(t *testing.T) {
	const configured, storage = networkd.Dir + "/50-nodebake-config-000.network", "{match: eth1, addresses: 172.16.0.2/24}"
	eth0, eth1 := hosttest.NIC(2, "eth0", "10.0.2.15"), hosttest.NIC(3, "eth1", "172.16.0.2")
	for _, c := range []struct {
		server, entry string
		// The last of nics is the one that entry matches, and any other has the image's default.
		nics []host.Interface
		want string
	}{
		{"api.test", "{match: eth0, addresses: 'fd00::10/64'}", []host.Interface{hosttest.NIC(2, "eth0", "fd00::5054:ff:fe00:1", "fd00::10")}, "[fd00::10]"},
		{"172.16.0.1", storage, []host.Interface{eth0, eth1}, "[172.16.0.2]"},
		// eth0 has yet to come up.
		{"api.test", storage, []host.Interface{eth1}, "[]"},
	} {
		m := hosttest.New(t)
		config, err := manifests.ParseNodeConfig("", []byte("role: standalone\nnetwork: {interfaces: ["+c.entry+"]}"))
		hosttest.Must(t, err)
		hosttest.Must(t, Configure(t.Context(), m.Host, config.Network, false))
		for i, nic := range c.nics {
			file := primaryNetworkFile
			if i == len(c.nics)-1 {
				file = configured
			}
			m.Write(fmt.Sprint("/run/systemd/netif/links/", nic.Index), "NETWORK_FILE="+file+"\n")
			m.Write("/sys/class/net/"+nic.Name+"/carrier", "1\n")
		}
		if got := chooseNow(t, m, c.server, c.nics, false); got != c.want {
			t.Errorf("with %s the address is at once %s, want %s", c.entry, got, c.want)
		}
	}
}

func TestEachNewInterfaceRestartsTheTimeout(t *testing.T) {
	poll := retry.Poller{Interval: 100 * time.Millisecond, Timeout: 20 * time.Second}
	for leaseAt, found := range map[time.Duration]bool{35 * time.Second: true, 45 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			m, start := hosttest.New(t), time.Now()
			m.NICs = func() []host.Interface {
				switch elapsed := time.Since(start); {
				case elapsed < 19*time.Second:
					return nil
				case elapsed < leaseAt:
					return []host.Interface{hosttest.NIC(2, "eth0")}
				}
				return []host.Interface{hosttest.NIC(2, "eth0", "10.0.2.15")}
			}
			got, err := WaitForAddresses(t.Context(), m.Host, hosttest.Log(t).Logger, poll, AddressRequest{})
			if f := fault.From(err); found != (got.IPv4() == "10.0.2.15") || !found && (f.Code != fault.NoNetwork || !f.Retryable) {
				t.Errorf("with a lease after %v: got %v, %v", leaseAt, got.IPs, err)
			}
		})
	}
}
