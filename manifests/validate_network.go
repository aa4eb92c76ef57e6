package manifests

import (
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
)

// The allowed values of the network's fields.
var (
	podMetadataChoices = []string{PodMetadataAuto, PodMetadataAllow, PodMetadataDeny}
	bondModes          = []string{"active-backup", "802.3ad", "balance-rr", "balance-xor", "broadcast", "balance-tlb", "balance-alb"}
	bondHashPolicies   = []string{"layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"}
	lacpRates          = []string{"slow", "fast"}
)

// interfacePattern is an interface name that Linux accepts, or a glob of such names.
var interfacePattern = lazyregexp.New(`^[\w*?][\w.*?\[\]-]{0,14}$`)

func (v nodeValidator) network(n Network) {
	if n.Bridge != "" {
		v.bridges("network.bridge", n.Bridge)
	}
	if n.PodMetadata != "" {
		v.oneOf("network.podMetadata", n.PodMetadata, podMetadataChoices)
	}
	v.interfaces("network.interfaces", n.Interfaces)
	eachUnique(v.validator, "network.dns", n.DNS, func(field, server string) string {
		if _, ok := parseUnicast(server); !ok {
			v.add(field, "want an IP address")
		}
		return server
	})
	eachUnique(v.validator, "network.searchDomains", n.SearchDomains, func(field, domain string) string {
		if !isHostName(domain) {
			v.add(field, "want a DNS name, such as corp.example.com")
		}
		return domain
	})
	// A pod's resolv.conf holds 32 domains, of which three are the cluster's.
	if len(n.SearchDomains) > 29 {
		v.add("network.searchDomains", "want at most 29, since kubelet drops the rest")
	}
	eachUnique(v.validator, "network.ntp", n.NTP, func(field, server string) string {
		if _, ok := parseUnicast(server); !ok && !isHostName(server) {
			v.add(field, "want a DNS name or an IP address")
		}
		return server
	})
}

func isHostName(name string) bool {
	return len(name) <= 253 && dnsName.MatchString(lowerASCII(strings.TrimSuffix(name, ".")))
}

func parseUnicast(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip, err == nil && ip.Zone() == "" && !ip.Is4In6() && !ip.IsUnspecified() && !ip.IsMulticast()
}

func (v nodeValidator) bridges(field, text string) {
	first, second, both := strings.Cut(text, ",")
	v.bridge(field, first)
	if !both {
		return
	}
	v.bridge(field, second)
	if strings.Contains(first, ":") == strings.Contains(second, ":") {
		v.add(field, "want one subnet, or an IPv4 and an IPv6 one")
	}
}

func (v nodeValidator) bridge(field, text string) {
	subnet, err := netip.ParsePrefix(text)
	switch {
	case err != nil || subnet.Addr().Is4In6():
		v.add(field, "want a subnet such as 10.244.0.0/24")
	case subnet != subnet.Masked():
		v.add(field, "want the subnet's first address, as in 10.244.0.0/24, not that of a host in it")
	case subnet.Bits() == 0 || !subnet.Addr().IsGlobalUnicast():
		v.add(field, "want a subnet of unicast addresses, such as 10.244.0.0/24")
	case subnet.Addr().BitLen()-subnet.Bits() < 2:
		v.add(field, "the subnet is too small for a gateway and a pod")
	}
}

func (v nodeValidator) interfaces(field string, all []Interface) {
	if len(all) > 256 {
		v.add(field, "want at most 256")
		return
	}
	// owners holds the first entry that names each NIC.
	owners := map[string]Interface{}
	eachUnique(v.validator, field, all, func(field string, i Interface) string {
		v.networkInterface(field, i)
		isSmallerParent := func(parent Interface) bool {
			return parent.VLAN == 0 && parent.MTU != 0 && parent.MTU < i.MTU && slices.Equal(parent.NICs(), i.NICs())
		}
		if i.VLAN != 0 && slices.ContainsFunc(all, isSmallerParent) {
			v.add(field+".mtu", "larger than that of the interface under this VLAN")
		}
		for _, nic := range i.NICs() {
			owner, taken := owners[nic]
			switch {
			case !taken:
				owners[nic] = i
			case !slices.Equal(owner.NICs(), i.NICs()) || !reflect.DeepEqual(owner.Bond, i.Bond):
				v.add(field, "an earlier entry has this NIC too; give both the same match and the same bond")
			}
		}
		return strings.Join(i.NICs(), " ") + "/" + strconv.Itoa(i.VLAN)
	})
}

func (v nodeValidator) networkInterface(field string, i Interface) {
	v.match(field+".match", i)
	hasFamily := map[bool]bool{} // true for IPv6
	eachUnique(v.validator, field+".addresses", i.Addresses, func(field, text string) string {
		prefix, err := netip.ParsePrefix(text)
		_, isUnicast := parseUnicast(prefix.Addr().String())
		if err != nil || !isUnicast || prefix.Bits() == 0 || prefix.Addr().IsLoopback() {
			v.add(field, "want a unicast address with its prefix length, such as 192.0.2.10/24")
		}
		hasFamily[strings.Contains(text, ":")] = true
		return text
	})
	eachUnique(v.validator, field+".gateway", i.Gateway, func(field, text string) string {
		ip, ok := parseUnicast(text)
		switch {
		case !ok || ip.IsLoopback():
			v.add(field, "want an IP address, with no prefix length or zone")
			return ""
		case !hasFamily[ip.Is6()]:
			v.add(field, "a gateway needs an address of its family in addresses")
		}
		return strconv.Itoa(ip.BitLen())
	})
	eachUnique(v.validator, field+".dns", i.DNS, func(field, text string) string {
		if _, ok := parseUnicast(text); !ok {
			v.add(field, "want an IP address")
		}
		return text
	})
	switch {
	case !v.given(field + ".mtu"):
	case i.MTU < 576 || i.MTU > 65535:
		v.add(field+".mtu", "want a number from 576 to 65535")
	case i.MTU < 1280 && hasFamily[true]:
		v.add(field+".mtu", "IPv6 needs at least 1280")
	}
	if v.given(field+".vlan") && (i.VLAN < 1 || i.VLAN > 4094) {
		v.add(field+".vlan", "want a VLAN ID from 1 to 4094")
	}
	if i.Bond != nil {
		v.bond(field+".bond", *i.Bond)
	}
}

func (v nodeValidator) match(field string, i Interface) {
	nics, macs := i.NICs(), 0
	for _, nic := range nics {
		if _, err := net.ParseMAC(nic); err == nil && strings.Contains(nic, ":") {
			macs++
		} else if !interfacePattern.MatchString(nic) || nic == "lo" {
			v.add(field, "want a NIC's name such as eth1, a pattern such as eth*, or a MAC address")
		}
	}
	switch {
	case len(nics) == 0:
		v.add(field, "is required")
	case macs != 0 && macs != len(nics):
		v.add(field, "want names or MAC addresses, not both")
	case len(nics) > 1 && i.Bond == nil && (len(i.Addresses) > 0 || i.VLAN != 0):
		v.add(field, "several NICs cannot share addresses or a VLAN; give each an entry, or add a bond")
	}
}

func (v nodeValidator) bond(field string, b Bond) {
	v.oneOf(field+".mode", b.Mode, bondModes)
	if b.HashPolicy != "" {
		v.oneOf(field+".hashPolicy", b.HashPolicy, bondHashPolicies)
	}
	if b.LACPRate != "" {
		v.oneOf(field+".lacpRate", b.LACPRate, lacpRates)
		if b.Mode != "802.3ad" {
			v.add(field+".lacpRate", "only the mode 802.3ad has one")
		}
	}
}
