package agent

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	fakemetadata "github.com/nodebake/nodebake/internal/fake/metadata"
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

func TestIdleKeepsHostname(t *testing.T) {
	m := newMachine(t)
	opts := m.moveTo(fakemetadata.AWS(fakemetadata.Instance{}))
	must(t, m.run(opts))
	m.write("/etc/hostname", "chosen\n")
	m.boot("boot-2")
	must(t, m.run(opts))
	if got := m.files.Text("/etc/hostname"); got != "chosen" {
		t.Errorf("the machine is now %s", got)
	}
}
