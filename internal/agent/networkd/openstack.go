package networkd

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// expectedKeys are those beside the fields below: IDs that mean nothing here, and a bond's parameters.
var expectedKeys = lazyregexp.New(`\.(id|vif_id|network_id|bond_\w+)$`)

// openStackDocument is network_data.json.
type openStackDocument struct {
	Links    []openStackLink    `json:"links"`
	Networks []openStackNetwork `json:"networks"`
	Services []openStackService `json:"services"`
}

type openStackLink struct {
	ID string `json:"id"`
	// Type is bond or vlan. Any other is how the hypervisor plugs in a NIC.
	Type string `json:"type"`
	Name string `json:"name"`
	MAC  string `json:"ethernet_mac_address"`
	MTU  string `json:"mtu"`

	BondLinks []string `json:"bond_links"`

	VLANLink string `json:"vlan_link"`
	VLANID   string `json:"vlan_id"`
	VLANMAC  string `json:"vlan_mac_address"`
}

type openStackNetwork struct {
	Type     string             `json:"type"`
	Link     string             `json:"link"`
	Address  string             `json:"ip_address"`
	Netmask  string             `json:"netmask"`
	Gateway  string             `json:"gateway"`
	Routes   []openStackRoute   `json:"routes"`
	Services []openStackService `json:"services"`
	DNS      []string           `json:"dns_nameservers" yamldoc:"single"`
	Search   []string           `json:"dns_search" yamldoc:"single"`
}

type openStackRoute struct {
	v1Route
	Services []openStackService `json:"services"`
}

type openStackService struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

// openStackParser gives links the names that cloud-init gives them, since an ID is often a name on the hypervisor.
type openStackParser struct {
	seedParser
	nicName func(mac string) string
	// keys leads from a link's ID to its key in byID, and names to its name on the machine, if that is known.
	keys, names map[string]string
	bonds       int
}

// FromOpenStack is FromSeed for network_data.json. nicName returns the present name of the NIC with an address, or "".
func FromOpenStack(data []byte, nicName func(mac string) string) (links []*Link, ignored []string, err error) {
	parsed, err := parseSeed(data)
	if parsed == nil {
		return nil, nil, err
	}
	p := &openStackParser{seedParser: seedParser{byID: map[string]*Link{}}, nicName: nicName, keys: map[string]string{}, names: map[string]string{}}
	var doc openStackDocument
	for _, problem := range parsed.Decode(&doc).Problems {
		if !strings.HasPrefix(problem.Message, "unknown key") {
			return nil, nil, fmt.Errorf("line %d: %s: %s", problem.Line, problem.Field, problem.Message)
		}
		if problem.Field == "version" || problem.Field == "network" {
			return nil, nil, errors.New(`want OpenStack's format, with "links" and "networks"; cloud-init's belongs on a cidata volume`)
		}
		if !expectedKeys.MatchString(problem.Field) {
			p.ignore(problem.Field)
		}
	}
	if len(doc.Links) > maxLinks {
		return nil, nil, fmt.Errorf("it has more than %d interfaces", maxLinks)
	}
	p.document(doc, bondParameters(parsed))
	return p.result()
}

func (p *openStackParser) document(doc openStackDocument, bondParameters map[string]map[string]string) {
	// A VLAN is named after the link below it, which may come later.
	for _, vlans := range []bool{false, true} {
		for n, link := range doc.Links {
			if (link.Type == kindVLAN) == vlans {
				p.link(yamldoc.Index("links", n), link)
			}
		}
	}
	for n, network := range doc.Networks {
		p.network(yamldoc.Index("networks", n), network)
	}
	// Bonds decide what a VLAN may be on.
	for _, kind := range []string{kindBond, kindVLAN} {
		for n, link := range doc.Links {
			if field := yamldoc.Index("links", n); link.Type == kind && p.err == nil {
				p.stack(field, link, bondParameters[field])
			}
		}
	}
	for _, l := range p.links {
		if l.HasAddresses() {
			p.services(l, "services", doc.Services)
		}
		// As by the image's default, so that the lease with which the document was fetched can stay.
		if l.DHCP4 && len(l.Addresses) == 0 {
			l.AcceptRA = true
		}
	}
	rankDefaultRoutes(p.links)
}

func (p *openStackParser) link(field string, link openStackLink) {
	if link.ID == "" || p.keys[link.ID] != "" {
		p.fail(field+".id", "want an ID that no other link has")
	}
	var l *Link
	key, name := "", link.Name
	switch link.Type {
	case kindBond:
		name = cmp.Or(name, "bond"+strconv.Itoa(p.bonds))
		p.bonds++
		key, l = name, p.add(field+".name", name, kindBond)
		l.SetMAC = p.mac(field+".ethernet_mac_address", link.MAC)
	case kindVLAN:
		l = p.vlan(field, link)
		key = l.Names[0]
	default:
		key = "NIC " + link.ID // the space keeps it apart from every name
		l = p.nic(field, key, link)
		name = cmp.Or(name, p.nicName(strings.ToLower(link.MAC)))
	}
	p.keys[link.ID], p.names[link.ID] = key, name
	if link.MTU != "0" {
		l.MTU = p.mtu(field+".mtu", link.MTU)
	}
}

func (p *openStackParser) nic(field, key string, link openStackLink) *Link {
	l := p.add(field+".id", key, "")
	switch {
	case link.MAC != "":
		l.MACs = []string{p.mac(field+".ethernet_mac_address", link.MAC)}
		p.setName(l, field+".name", link.Name)
	case link.Name != "":
		l.Names = p.pattern(field+".name", link.Name)
	default:
		p.fail(field+".ethernet_mac_address", "is required")
	}
	return l
}

func (p *openStackParser) vlan(field string, link openStackLink) *Link {
	settings := p.vlanID(field+".vlan_id", link.VLANID)
	name := p.names[link.VLANLink] + "." + link.VLANID
	if !interfaceName.MatchString(name) {
		name = "vlan" + link.VLANID
	}
	l := p.add(field+".name", cmp.Or(link.Name, name), kindVLAN)
	l.Settings, l.SetMAC = settings, p.mac(field+".vlan_mac_address", cmp.Or(link.VLANMAC, link.MAC))
	return l
}

// stack puts a bond or a VLAN on the links below it.
func (p *openStackParser) stack(field string, link openStackLink, parameters map[string]string) {
	l := p.byID[p.keys[link.ID]]
	if link.Type == kindVLAN {
		p.addVLAN(field+".vlan_link", p.keys[link.VLANLink], l)
		return
	}
	var members []string
	for _, id := range link.BondLinks {
		members = append(members, p.keys[id])
	}
	if id, ok := parameters["bond_primary"]; ok {
		parameters["bond_primary"] = p.keys[id]
	}
	p.bond(l, field+".bond_links", members, field, parameters)
}

// bondParameters returns each link's other keys that start with bond_, by the link's path. Metal3 writes empty ones too.
func bondParameters(doc *yamldoc.Document) map[string]map[string]string {
	all := map[string]map[string]string{}
	sections := doc.Root().Pairs()
	i := slices.IndexFunc(sections, func(v yamldoc.Value) bool { return v.Name == "links" })
	if i < 0 {
		return all
	}
	for n, link := range sections[i].Items() {
		parameters := map[string]string{}
		for _, entry := range link.Pairs() {
			if text, _ := entry.Scalar(); strings.HasPrefix(entry.Name, "bond_") && text != "" && !entry.IsNull() {
				parameters[entry.Name] = text
			}
		}
		all[yamldoc.Index("links", n)] = parameters
	}
	return all
}

func (p *openStackParser) network(field string, network openStackNetwork) {
	l := p.byID[p.keys[network.Link]]
	if l == nil {
		p.fail(field+".link", "want the ID of a link")
		return
	}
	switch network.Type {
	case "ipv4", "ipv6", "static", "static6":
		p.addAddress(l, field+".ip_address", withMask(network.Address, network.Netmask))
	case "ipv4_dhcp":
		l.DHCP4 = true
	case "ipv6_dhcp", "ipv6_dhcpv6-stateful":
		l.DHCP6, l.AcceptRA = true, true
	case "ipv6_slaac", "ipv6_dhcpv6-stateless":
		l.AcceptRA = true
	default:
		p.fail(field+".type", "want ipv4, ipv4_dhcp, ipv6, ipv6_dhcp, ipv6_slaac, ipv6_dhcpv6-stateless or ipv6_dhcpv6-stateful")
	}
	p.addGateway(l, field+".gateway", network.Gateway, "")
	for n, route := range network.Routes {
		at := yamldoc.Index(field+".routes", n)
		p.v1Route(l, at, route.v1Route)
		p.services(l, at+".services", route.Services)
	}
	p.services(l, field+".services", network.Services)
	p.addDNS(l, field, network.DNS, network.Search)
}

func (p *openStackParser) services(l *Link, field string, services []openStackService) {
	for n, service := range services {
		if at := yamldoc.Index(field, n); service.Type == "dns" {
			p.addDNS(l, at+".address", []string{service.Address}, nil)
		} else {
			p.ignore(at)
		}
	}
}

// rankDefaultRoutes prefers the earlier links. Nova gives each port its subnet's gateway, and with equal metrics any might win.
func rankDefaultRoutes(links []*Link) {
	var dynamic, static []*Link
	for _, l := range links {
		if l.DHCP4 || l.AcceptRA {
			dynamic = append(dynamic, l)
		}
		if l.HasGateway(netip.Addr.IsValid) {
			static = append(static, l)
		}
	}
	for rank, l := range dynamic {
		l.Metric = DefaultMetric + rank
	}
	for rank, l := range static {
		for i, route := range l.Routes {
			if route.To.Bits() == 0 && route.Metric == 0 && len(static) > 1 {
				l.Routes[i].Metric = 1 + rank // in IPv6, 0 means 1024
			}
		}
	}
}
