package agent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodebake/nodebake/internal/agent/host"
)

func TestHostname(t *testing.T) {
	for name, c := range map[string]struct{ node, cidata, dhcp, want string }{
		"config first":       {"{name: a, hostname: b}", "c", "d", "b"},
		"then the node name": {"{name: a}", "c", "d", "a"},
		"then cidata":        {"{}", "C.Example.com.", "d", "c.example.com"},
		"then DHCP":          {"{}", "", "d", "d"},
		"long name":          {"{}", "short." + strings.Repeat("x", 60) + ".example.com", "", "short"},
		"unusable names":     {"{}", "localhost.localdomain", "a_b", "node-[0-9a-f]{12}"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.configure(worker + "node: " + c.node + "\n")
			m.write("/dev/disk/by-label/cidata", "")
			m.volume = map[string][]byte{"meta-data": fmt.Appendf(nil, "instance-id: i\nlocal-hostname: %q\n", c.cidata)}
			m.write("/run/systemd/netif/leases/2", "ADDRESS=10.0.2.15\nHOSTNAME="+c.dhcp+"\n")
			m.provision()
			got := m.files.Text("/etc/hostname")
			if !regexp.MustCompile("^"+c.want+"$").MatchString(got) || !slices.Contains(m.calls, "hostname "+got) {
				t.Errorf("the host name is %q after %q, want %q", got, m.calls, c.want)
			}
		})
	}
}

func TestMadeUpHostnamesDiffer(t *testing.T) {
	seen := map[string]bool{}
	for _, id := range []string{"11111111111111111111111111111111", "11111111111111111111111111111112", "", ""} {
		m := newMachine(t)
		m.write("/etc/machine-id", id)
		m.provision()
		name := m.files.Text("/etc/hostname")
		m.provision()
		if again := m.files.Text("/etc/hostname"); seen[name] || again != name {
			t.Errorf("machine %q is %s, then %s, after %v", id, name, again, seen)
		}
		seen[name] = true
	}
}

func TestConfigOnLateCidataVolume(t *testing.T) {
	for _, label := range []string{"cidata", "CIDATA"} {
		m := newMachine(t)
		m.settle = func() { m.write("/dev/disk/by-label/"+label, "") }
		m.volume = map[string][]byte{"user-data": []byte(m.cluster.expand(worker)), "meta-data": []byte(`{"local-hostname": "seeded"}`)}
		m.provision()
		if s := m.status(); s.Node != "seeded" || s.Role != "worker" {
			t.Errorf("with the label %s the status is %+v", label, s)
		}
	}
}

func TestConfigFromURL(t *testing.T) {
	for name, set := range map[string]func(*Options, string){
		"config":   func(o *Options, base string) { o.Config = base + "/user-data?signature=" + testSecret },
		"metadata": func(o *Options, base string) { o.MetadataURL = base },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			faults := 2
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch faults--; {
				case faults == 1:
					panic(http.ErrAbortHandler)
				case faults == 0:
					w.WriteHeader(http.StatusServiceUnavailable)
				case r.URL.Path == "/user-data":
					fmt.Fprint(w, m.cluster.expand(worker))
				default:
					http.NotFound(w, r)
				}
			}))
			defer server.Close()
			opts := m.options()
			opts.Retries = 2
			set(&opts, strings.Replace(server.URL, "//", "//user:"+testSecret+"@", 1))
			must(t, m.run(opts))
			if s := m.status(); s.Role != "worker" || stepNamed(t, s, "user-data").Retries != 2 {
				t.Errorf("status is %+v", s)
			}
			m.wantNoSecrets(nil)
		})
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
