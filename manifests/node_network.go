package manifests

import (
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Network is the node's networking.
type Network struct {
	// Bridge is the subnet of a bridge CNI config to write, such as 10.244.0.0/24,
	// or one subnet of each family with a comma between them.
	Bridge string `json:"bridge,omitempty"`
	// Interfaces replace the default, which is DHCP on the primary interface.
	Interfaces    []Interface `json:"interfaces,omitempty"`
	SearchDomains []string    `json:"searchDomains,omitempty"`
	// NTP are the names or addresses of time servers.
	NTP []string `json:"ntp,omitempty"`
	// PodMetadata says whether pods may reach the cloud's metadata service: "allow", "deny",
	// or "auto", which denies it if the service serves a secret. The default is "auto".
	PodMetadata string `json:"podMetadata,omitempty"`
}

// The values of Network.PodMetadata.
const (
	PodMetadataAuto  = "auto"
	PodMetadataAllow = "allow"
	PodMetadataDeny  = "deny"
)

func podMetadataChoices() []string {
	return []string{PodMetadataAuto, PodMetadataAllow, PodMetadataDeny}
}

// Interface configures the network cards that Match names, or a bond of them,
// or a VLAN on either. Entries with the same Match share the cards and the bond.
type Interface struct {
	// Match are names, which may hold * and ?, or else MAC addresses.
	Match []string `json:"match" yamldoc:"single"`
	// Addresses each have a prefix length. Without any, DHCP is used.
	Addresses []string `json:"addresses,omitempty" yamldoc:"single"`
	// Gateway is one address, or one of each family.
	Gateway []string `json:"gateway,omitempty" yamldoc:"single"`
	DNS     []string `json:"dns,omitempty" yamldoc:"single"`
	MTU     int      `json:"mtu,omitempty"`
	VLAN    int      `json:"vlan,omitempty"`
	Bond    *Bond    `json:"bond,omitempty"`
}

// Bond makes one interface of several cards. Its values are the Linux bonding driver's.
type Bond struct {
	Mode       string `json:"mode" yamldoc:"shorthand"`
	HashPolicy string `json:"hashPolicy,omitempty"`
	LACPRate   string `json:"lacpRate,omitempty"`
}

// interfacePattern is a name that Linux takes, or a glob of such names.
var interfacePattern = regexp.MustCompile(`^[\w*?][\w.*?\[\]-]{0,14}$`)

func (c *nodeChecker) network(n Network) {
	if n.Bridge != "" {
		c.bridges("network.bridge", n.Bridge)
	}
	if n.PodMetadata != "" {
		c.choice("network.podMetadata", n.PodMetadata, podMetadataChoices())
	}
	c.interfaces("network.interfaces", n.Interfaces)
	list(&c.checker, "network.searchDomains", n.SearchDomains, func(field, domain string) string {
		if !isHostName(domain) {
			c.add(field, "want a DNS name, such as corp.example.com")
		}
		return domain
	})
	// A pod's resolv.conf holds 32 domains, of which three are the cluster's.
	if len(n.SearchDomains) > 29 {
		c.add("network.searchDomains", "want at most 29, since kubelet drops the rest")
	}
	list(&c.checker, "network.ntp", n.NTP, func(field, server string) string {
		if _, ok := plainAddress(server); !ok && !isHostName(server) {
			c.add(field, "want a DNS name or an IP address")
		}
		return server
	})
}

func isHostName(name string) bool {
	return len(name) <= 253 && dnsName.MatchString(strings.Map(lowerASCII, strings.TrimSuffix(name, ".")))
}

func plainAddress(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip, err == nil && ip.Zone() == "" && !ip.Is4In6() && !ip.IsUnspecified() && !ip.IsMulticast()
}

func (c *nodeChecker) bridges(field, text string) {
	first, second, both := strings.Cut(text, ",")
	c.bridge(field, first)
	if !both {
		return
	}
	c.bridge(field, second)
	if strings.Contains(first, ":") == strings.Contains(second, ":") {
		c.add(field, "want one subnet, or an IPv4 and an IPv6 one")
	}
}

func (c *nodeChecker) interfaces(field string, all []Interface) {
	if len(all) > 256 {
		c.add(field, "want at most 256")
		return
	}
	// owners holds the first entry that names each card.
	owners := map[string]Interface{}
	list(&c.checker, field, all, func(field string, i Interface) string {
		c.networkInterface(field, i)
		if i.VLAN != 0 && slices.ContainsFunc(all, func(lower Interface) bool {
			return lower.VLAN == 0 && lower.MTU != 0 && lower.MTU < i.MTU && slices.Equal(lower.Cards(), i.Cards())
		}) {
			c.add(field+".mtu", "larger than that of the interface under this VLAN")
		}
		for _, card := range i.Cards() {
			switch owner, taken := owners[card]; {
			case !taken:
				owners[card] = i
			case !slices.Equal(owner.Cards(), i.Cards()) || !reflect.DeepEqual(owner.Bond, i.Bond):
				c.add(field, "an earlier entry has this card too; give both the same match and the same bond")
			}
		}
		return strings.Join(i.Cards(), " ") + "/" + strconv.Itoa(i.VLAN)
	})
}

// Cards returns Match sorted, with each MAC address in lower case and with colons.
func (i Interface) Cards() []string {
	cards := slices.Clone(i.Match)
	for n, card := range cards {
		if mac, err := net.ParseMAC(card); err == nil && strings.ContainsAny(card, ":-") {
			cards[n] = mac.String()
		}
	}
	slices.Sort(cards)
	return slices.Compact(cards)
}

func (c *nodeChecker) networkInterface(field string, i Interface) {
	c.match(field+".match", i)
	families := map[bool]bool{}
	list(&c.checker, field+".addresses", i.Addresses, func(field, text string) string {
		prefix, err := netip.ParsePrefix(text)
		if _, ok := plainAddress(prefix.Addr().String()); err != nil || !ok || prefix.Bits() == 0 || prefix.Addr().IsLoopback() {
			c.add(field, "want a unicast address with its prefix length, such as 192.0.2.10/24")
		}
		families[strings.Contains(text, ":")] = true
		return text
	})
	list(&c.checker, field+".gateway", i.Gateway, func(field, text string) string {
		ip, ok := plainAddress(text)
		switch {
		case !ok || ip.IsLoopback():
			c.add(field, "want an IP address, with no prefix length or zone")
			return ""
		case !families[ip.Is6()]:
			c.add(field, "a gateway needs an address of its family in addresses")
		}
		return strconv.Itoa(ip.BitLen())
	})
	list(&c.checker, field+".dns", i.DNS, func(field, text string) string {
		if _, ok := plainAddress(text); !ok {
			c.add(field, "want an IP address")
		}
		return text
	})
	switch {
	case !c.source.fields.Given(field + ".mtu"):
	case i.MTU < 576 || i.MTU > 65535:
		c.add(field+".mtu", "want a number from 576 to 65535")
	case i.MTU < 1280 && families[true]:
		c.add(field+".mtu", "IPv6 needs at least 1280")
	}
	if c.source.fields.Given(field+".vlan") && (i.VLAN < 1 || i.VLAN > 4094) {
		c.add(field+".vlan", "want a VLAN ID from 1 to 4094")
	}
	if i.Bond != nil {
		c.bond(field+".bond", *i.Bond)
	}
}

func (c *nodeChecker) match(field string, i Interface) {
	cards, macs := i.Cards(), 0
	for _, card := range cards {
		if _, err := net.ParseMAC(card); err == nil && strings.Contains(card, ":") {
			macs++
		} else if !interfacePattern.MatchString(card) || card == "lo" {
			c.add(field, "want a card's name such as eth1, a pattern such as eth*, or a MAC address")
		}
	}
	switch {
	case len(cards) == 0:
		c.add(field, "is required")
	case macs != 0 && macs != len(cards):
		c.add(field, "want names or MAC addresses, not both")
	case len(cards) > 1 && i.Bond == nil && (len(i.Addresses) > 0 || i.VLAN != 0):
		c.add(field, "several cards cannot share addresses or a VLAN; give each an entry, or add a bond")
	}
}

func bondModes() []string {
	return []string{"active-backup", "802.3ad", "balance-rr", "balance-xor", "broadcast", "balance-tlb", "balance-alb"}
}

func bondHashPolicies() []string {
	return []string{"layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"}
}

func lacpRates() []string { return []string{"slow", "fast"} }

func (c *nodeChecker) bond(field string, b Bond) {
	c.choice(field+".mode", b.Mode, bondModes())
	if b.HashPolicy != "" {
		c.choice(field+".hashPolicy", b.HashPolicy, bondHashPolicies())
	}
	if b.LACPRate != "" {
		c.choice(field+".lacpRate", b.LACPRate, lacpRates())
		if b.Mode != "802.3ad" {
			c.add(field+".lacpRate", "only the mode 802.3ad has one")
		}
	}
}
