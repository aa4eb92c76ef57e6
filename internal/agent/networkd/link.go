// Package networkd turns a node config's interfaces, or a NoCloud seed's
// network-config, into files for systemd-networkd.
package networkd

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// The kinds of Link that networkd creates. A physical NIC has none.
const (
	kindBond = "bond"
	kindVLAN = "vlan"
)

// KernelNICName matches the names that the kernel gives to NICs.
var KernelNICName = lazyregexp.New(`^eth[0-9]+$`)

// DefaultMTU is Ethernet's.
const DefaultMTU = 1500

// Link is one interface, or all the NICs that match. Every string in it is
// validated, so that none can break out of its line in a file.
type Link struct {
	Kind string `json:"kind,omitempty"`
	// Names, MACs and Drivers match NICs. A bond or VLAN has only its one name.
	Names   []string `json:"names,omitempty"`
	MACs    []string `json:"macs,omitempty"`
	Drivers []string `json:"drivers,omitempty"`
	// SetName, if not empty, is the name that the one NIC with the address in MACs is given.
	SetName string `json:"setName,omitempty"`
	// SetMAC, if not empty, is the address that the interface is given.
	SetMAC string `json:"setMAC,omitempty"`
	MTU    int    `json:"mtu,omitempty"`

	// Bond names the bond that this is a member of, and VLANs those on top of it.
	Bond    string   `json:"bond,omitempty"`
	Primary bool     `json:"primary,omitempty"`
	VLANs   []string `json:"vlans,omitempty"`
	// Settings are the KEY=VALUE lines of the [Bond] or [VLAN] section.
	Settings []string `json:"settings,omitempty"`

	DHCP4    bool `json:"dhcp4,omitempty"`
	DHCP6    bool `json:"dhcp6,omitempty"`
	AcceptRA bool `json:"acceptRA,omitempty"`
	// Metric is that of the routes from DHCP and routers, if not networkd's default.
	Metric int `json:"metric,omitempty"`
	// DHCP4Settings and DHCP6Settings are more lines for their sections.
	DHCP4Settings []string `json:"dhcp4Settings,omitempty"`
	DHCP6Settings []string `json:"dhcp6Settings,omitempty"`

	Addresses []netip.Prefix `json:"addresses,omitempty"`
	Routes    []Route        `json:"routes,omitempty"`
	DNS       []netip.Addr   `json:"dns,omitempty"`
	Domains   []string       `json:"domains,omitempty"`

	// File is the path of its .network file, once Files has chosen one.
	File string `json:"file"`
}

// Route is a static route. Without Via its destination is on the link.
type Route struct {
	To     netip.Prefix `json:"to"`
	Via    netip.Addr   `json:"via,omitzero"`
	Metric int          `json:"metric,omitempty"`
}

func defaultRoute(gateway netip.Addr) Route {
	return Route{To: netip.PrefixFrom(gateway, 0).Masked(), Via: gateway}
}

// HasGateway reports whether l has a static default route in a family.
func (l Link) HasGateway(family func(netip.Addr) bool) bool {
	return slices.ContainsFunc(l.Routes, func(r Route) bool { return r.To.Bits() == 0 && family(r.To.Addr()) })
}

// LikeDefault reports whether l takes from DHCP and routers all that the image's file for the primary NIC does, and in the same way.
func (l Link) LikeDefault() bool {
	return l.DHCP4 && l.AcceptRA && len(l.DHCP4Settings) == 0 && l.SetMAC == "" && (l.Metric == 0 || l.Metric == DefaultMetric)
}

// HasMTU reports whether l gets an MTU from its file, its bond or a lease.
func (l Link) HasMTU() bool {
	return l.MTU != 0 || l.Bond != "" || l.DHCP4 && !slices.Contains(l.DHCP4Settings, "UseMTU=no")
}

// HasAddresses reports whether l gets any address, static or not.
func (l Link) HasAddresses() bool { return l.DHCP4 || l.DHCP6 || l.AcceptRA || len(l.Addresses) > 0 }

// fitMTUs gives the interface under a VLAN the VLAN's MTU, if it has none of
// its own and the default is too small. Its other VLANs keep the default.
func fitMTUs(links []*Link) error {
	for _, lower := range links {
		var above []*Link
		largest := 0
		for _, l := range links {
			if l.Kind == kindVLAN && slices.Contains(lower.VLANs, l.Names[0]) {
				above = append(above, l)
				largest = max(largest, l.MTU)
			}
		}
		if lower.MTU != 0 && lower.MTU < largest {
			return fmt.Errorf("a VLAN has the MTU %d, but the interface under it only %d", largest, lower.MTU)
		}
		if lower.MTU == 0 && largest > DefaultMTU {
			lower.MTU = largest
			for _, l := range above {
				if l.MTU == 0 {
					l.MTU = DefaultMTU
				}
			}
		}
	}
	return nil
}

// Dir is where networkd reads a machine's own files, on every boot.
const Dir = "/etc/systemd/network"

// Files returns the files for links by path, and sets each link's File. Their
// names start with prefix; networkd takes the first by name that matches a NIC.
func Files(prefix string, links []*Link) map[string]string {
	files := map[string]string{}
	for i, l := range links {
		base := fmt.Sprintf("%s/%s%03d", Dir, prefix, i)
		l.File = base + ".network"
		files[l.File] = l.network()
		if l.Kind != "" {
			files[base+".netdev"] = l.netdev()
		}
	}
	return files
}

// HasMatch reports whether a file or drop-in has a [Match] section.
func HasMatch(text string) bool {
	return slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "[Match]" })
}

// unit is a file in the syntax of systemd.syntax(7).
type unit struct{ strings.Builder }

func (u *unit) section(name string, lines ...string) {
	if u.Len() > 0 {
		u.WriteString("\n")
	}
	u.WriteString("[" + name + "]\n")
	for _, line := range lines {
		u.WriteString(line + "\n")
	}
}

func (u *unit) set(when bool, key string, value any) {
	if when {
		fmt.Fprintf(u, "%s=%v\n", key, value)
	}
}

func (u *unit) list(key string, values []string) {
	u.set(len(values) > 0, key, strings.Join(values, " "))
}

func (l Link) netdev() string {
	var u unit
	u.section("NetDev", "Name="+l.Names[0], "Kind="+l.Kind)
	u.set(l.MTU != 0, "MTUBytes", l.MTU)
	u.set(l.SetMAC != "", "MACAddress", l.SetMAC)
	if l.Kind == kindBond {
		// It then takes a member's address, which the network knows, not one that networkd makes up.
		u.set(l.SetMAC == "", "MACAddress", "none")
		u.section("Bond", l.Settings...)
	} else {
		u.section("VLAN", l.Settings...)
	}
	return u.String()
}

func (l Link) network() string {
	var u unit
	u.section("Match")
	u.list("Name", l.Names)
	// Not MACAddress, which a bond changes and passes on.
	u.list("PermanentMACAddress", l.MACs)
	u.list("Driver", l.Drivers)
	// A pattern must not match a bond, a VLAN, or a CNI's bridges and veth pairs.
	u.set(l.Kind == "", "Kind", "!*")
	u.set(l.Kind == "", "Type", "!loopback")

	if setMAC := l.Kind == "" && l.SetMAC != ""; setMAC || l.MTU != 0 {
		u.section("Link")
		u.set(setMAC, "MACAddress", l.SetMAC)
		u.set(l.MTU != 0, "MTUBytes", l.MTU)
	}

	u.section("Network")
	u.set(l.Bond != "", "Bond", l.Bond)
	u.set(l.Primary, "PrimarySlave", "yes")
	for _, vlan := range l.VLANs {
		u.set(true, "VLAN", vlan)
	}
	u.set(!l.HasAddresses(), "LinkLocalAddressing", "no")
	// By default it is off wherever forwarding is on.
	u.set(true, "IPv6AcceptRA", yesNo(l.AcceptRA))
	u.set(l.DHCP4 && l.DHCP6, "DHCP", "yes")
	u.set(l.DHCP4 && !l.DHCP6, "DHCP", "ipv4")
	u.set(l.DHCP6 && !l.DHCP4, "DHCP", "ipv6")
	// As in the image's file for the primary NIC, a lease and whatever others have added outlast a restart of networkd.
	u.set(l.Bond == "", "KeepConfiguration", "yes")
	// A short loss of carrier must not take a static address away.
	u.set(len(l.Addresses) > 0, "IgnoreCarrierLoss", "10s")
	for _, address := range l.Addresses {
		u.set(true, "Address", address)
	}
	for _, server := range l.DNS {
		u.set(true, "DNS", server)
	}
	u.list("Domains", l.Domains)

	if l.DHCP4 {
		u.section("DHCPv4", slices.Concat([]string{"UseMTU=" + yesNo(l.MTU == 0), "UseDomains=yes"}, l.DHCP4Settings)...)
		u.set(l.Metric != 0, "RouteMetric", l.Metric)
	}
	if l.DHCP6 || l.AcceptRA {
		u.section("DHCPv6", slices.Concat([]string{"UseDomains=yes"}, l.DHCP6Settings)...)
		u.set(!l.AcceptRA, "WithoutRA", "solicit")
	}
	if l.AcceptRA {
		u.section("IPv6AcceptRA", "UseDomains=yes")
		u.set(l.Metric != 0, "RouteMetric", l.Metric)
	}
	for _, r := range l.Routes {
		u.section("Route", "Destination="+r.To.String())
		u.set(r.Via.IsValid(), "Gateway", r.Via)
		// Hosting companies hand out a /32 whose gateway is outside it.
		outside := !slices.ContainsFunc(l.Addresses, func(p netip.Prefix) bool { return p.Contains(r.Via) })
		u.set(outside && (r.Via.Is4() || r.Via.IsGlobalUnicast()), "GatewayOnLink", "yes")
		u.set(r.Metric != 0, "Metric", r.Metric)
	}
	return u.String()
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}
