package networkd

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/nodebake/nodebake/internal/lazyregexp"
	"github.com/nodebake/nodebake/internal/yamldoc"
)

// Limits on a network-config, beside yamldoc's on its nesting and aliases.
const (
	maxSeedSize = 256 << 10
	maxLinks    = 256
	// maxDNS limits the servers of one link, and its domains.
	maxDNS = 64
)

// seedDocument is cloud-init's network configuration in either version.
// Numbers are strings here, since its writers often quote them.
type seedDocument struct {
	// Network holds the rest in a file that is written as for netplan or cloud.cfg.
	Network *seedDocument `json:"network"`
	Version string        `json:"version"`

	Config []v1Item `json:"config" yamldoc:"single"`

	Renderer  string                `json:"renderer"`
	Ethernets map[string]v2Ethernet `json:"ethernets"`
	Bonds     map[string]v2Bond     `json:"bonds"`
	VLANs     map[string]v2VLAN     `json:"vlans"`
	Bridges   map[string]struct{}   `json:"bridges"`
}

// seedParser gathers links, and keeps the first error. Like yamldoc, it quotes no value.
type seedParser struct {
	links []*Link
	// byID finds a link by the name under which the document knows it.
	byID    map[string]*Link
	names   []nameRequest
	ignored []string
	err     error
}

// FromSeed returns the links of a NoCloud seed's network-config, and the paths of its fields that have no effect.
func FromSeed(data []byte) (links []*Link, ignored []string, err error) {
	parsed, err := parseSeed(data)
	if parsed == nil {
		return nil, nil, err
	}
	return fromDocument(parsed)
}

// FromMetadata is FromSeed for the mapping under the key "network" of a document that has other things too.
func FromMetadata(data []byte) (links []*Link, ignored []string, err error) {
	parsed, err := parseSeed(data)
	if parsed == nil {
		return nil, nil, err
	}
	section, ok := parsed.Section("network")
	if !ok {
		return nil, nil, errors.New("want a mapping")
	}
	return fromDocument(section)
}

func fromDocument(parsed *yamldoc.Document) (links []*Link, ignored []string, err error) {
	p := &seedParser{byID: map[string]*Link{}}
	var doc seedDocument
	for _, problem := range parsed.Decode(&doc).Problems {
		// The only parameters of a bond that are lists are those of ARP monitoring.
		if !strings.HasPrefix(problem.Message, "unknown key") && !arpTargets.MatchString(problem.Field) {
			return nil, nil, fmt.Errorf("line %d: %s: %s", problem.Line, problem.Field, problem.Message)
		}
		p.ignore(problem.Field)
	}
	at := ""
	if doc.Network != nil {
		doc, at = *doc.Network, "network."
	}
	v2 := len(doc.Ethernets) + len(doc.Bonds) + len(doc.VLANs) + len(doc.Bridges)
	switch {
	case len(doc.Config) == 1 && doc.Config[0].Type == "disabled":
	case len(doc.Config)+v2 > maxLinks:
		return nil, nil, fmt.Errorf("it has more than %d interfaces", maxLinks)
	case doc.Version == "1" && v2 == 0:
		p.version1(at+"config", doc.Config)
	case doc.Version == "2" && len(doc.Config) == 0:
		p.version2(at, doc)
	case doc.Version != "" || len(doc.Config)+v2+len(p.ignored) > 0:
		return nil, nil, errors.New(`want "version: 1" with config, or "version: 2" with ethernets, bonds and vlans`)
	}
	return p.result()
}

// parseSeed returns nil for an empty document.
func parseSeed(data []byte) (*yamldoc.Document, error) {
	if len(data) > maxSeedSize {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSeedSize>>10)
	}
	if onlyComments(string(data)) {
		return nil, nil
	}
	parsed, problem := yamldoc.Parse(data)
	if problem != nil {
		return nil, fmt.Errorf("line %d: %s", problem.Line, problem.Message)
	}
	return parsed, nil
}

func (p *seedParser) result() (links []*Link, ignored []string, err error) {
	if p.err != nil {
		return nil, nil, p.err
	}
	if err := fitMTUs(p.links); err != nil {
		return nil, nil, err
	}
	p.assignNames()
	slices.Sort(p.ignored)
	return p.links, slices.Compact(p.ignored), nil
}

func onlyComments(text string) bool {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line != "---" && line[0] != '#' {
			return false
		}
	}
	return true
}

func (p *seedParser) fail(field, message string) {
	if p.err == nil {
		p.err = errors.New(field + ": " + message)
	}
}

func (p *seedParser) ignore(field string) { p.ignored = append(p.ignored, field) }

const noBridges = "bridges are not supported; give the address to the NIC, bond or VLAN itself"

var (
	interfaceName = lazyregexp.New(`^\w[\w.-]{0,14}$`)
	// namePattern is longer, since it may match one of udev's alternative names.
	namePattern = lazyregexp.New(`^[\w*?][\w.*?\[\]-]{0,126}$`)
	arpTargets  = lazyregexp.New(`\.param\w+\.(bond.)?arp.ip.targets?$`)
	duration    = lazyregexp.New(`^[0-9]{1,9}m?s$`)
	domainName  = lazyregexp.New(`^\w[\w.-]{0,252}$`)
)

// add creates the link with an ID, which for a bond or VLAN is its name too.
func (p *seedParser) add(field, id, kind string) *Link {
	l := &Link{Kind: kind}
	if kind != "" {
		l.Names = []string{p.text(field, id, interfaceName, "an interface name of up to 15 letters, digits and \"._-\"")}
	}
	if p.byID[id] != nil {
		p.fail(field, "another interface has this name")
	}
	p.links = append(p.links, l)
	p.byID[id] = l
	return l
}

// reservedNames are those that Linux gives to no NIC.
var reservedNames = []string{"lo", "all", "default"}

// setName names the NIC that l matches. As in cloud-init, that takes a MAC address, and a name that cannot be given is no error.
func (p *seedParser) setName(l *Link, field, name string) {
	switch {
	case name == "":
	case len(l.MACs) == 0, !interfaceName.MatchString(name), slices.Contains(reservedNames, name):
		p.ignore(field)
	default:
		p.names = append(p.names, nameRequest{l, field, name})
	}
}

type nameRequest struct {
	link        *Link
	field, name string
}

// assignNames runs once the bonds and VLANs have their names.
func (p *seedParser) assignNames() {
	for _, r := range p.names {
		if slices.ContainsFunc(p.links, func(l *Link) bool { return l.SetName == r.name || l.Kind != "" && l.Names[0] == r.name }) {
			p.ignore(r.field)
			continue
		}
		// The old name would no longer match.
		r.link.SetName, r.link.Names = r.name, nil
	}
}

func (p *seedParser) addBondMember(field, id string, bond *Link) {
	switch member := p.byID[id]; {
	case member == nil || member.Kind != "":
		p.fail(field, "want the name of a NIC that this file defines")
	case member.Bond != "" && member.Bond != bond.Names[0]:
		p.fail(field, "this NIC is in another bond")
	case member.DHCP4 || member.DHCP6 || len(member.Addresses) > 0:
		p.fail(field, "a member of a bond cannot have addresses of its own")
	default:
		member.Bond, member.AcceptRA = bond.Names[0], false
	}
}

func (p *seedParser) addVLAN(field, id string, vlan *Link) {
	lower := p.byID[id]
	if lower == nil || lower.Kind == kindVLAN || lower.Bond != "" {
		p.fail(field, "want the name of a bond, or of a NIC in no bond, that this file defines")
		return
	}
	lower.VLANs = append(lower.VLANs, vlan.Names[0])
}

// text validates a value against a pattern, and returns it.
func (p *seedParser) text(field, value string, form *lazyregexp.Regexp, want string) string {
	if !form.MatchString(value) {
		p.fail(field, "want "+want)
	}
	return value
}

func (p *seedParser) pattern(field, value string) []string {
	return []string{p.text(field, value, namePattern, "a name, or a pattern with * and ?")}
}

// number returns 0 for no text.
func (p *seedParser) number(field, text string, lowest, highest int) int {
	n, err := strconv.Atoi(text)
	if text != "" && (err != nil || n < lowest || n > highest) {
		p.fail(field, fmt.Sprintf("want a number from %d to %d", lowest, highest))
	}
	return n
}

func (p *seedParser) mtu(field, text string) int    { return p.number(field, text, 68, 65535) }
func (p *seedParser) metric(field, text string) int { return p.number(field, text, 0, 1<<31-1) }

func (p *seedParser) vlanID(field, text string) []string {
	if text == "" {
		p.fail(field, "is required")
	}
	return []string{"Id=" + strconv.Itoa(p.number(field, text, 0, 4094))}
}

func (p *seedParser) mac(field, text string) string {
	mac, err := net.ParseMAC(text)
	if text != "" && (err != nil || len(mac) != 6) {
		p.fail(field, "want a MAC address")
	}
	return mac.String()
}

func (p *seedParser) address(field, text string) netip.Addr {
	ip, err := netip.ParseAddr(text)
	if err != nil || ip.Zone() != "" || ip.Is4In6() {
		p.fail(field, "want an IP address")
	}
	return ip
}

func (p *seedParser) prefix(field, text string) netip.Prefix {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		p.fail(field, "want an address with a prefix length, such as 192.0.2.10/24")
	}
	return prefix
}

func (p *seedParser) addAddress(l *Link, field, text string) {
	prefix := p.prefix(field, text)
	// networkd takes 0.0.0.0 as a request for any address from a pool of its own.
	if prefix.Addr().IsUnspecified() || prefix.Addr().IsMulticast() || prefix.Bits() == 0 {
		p.fail(field, "want a unicast address")
	}
	l.Addresses = append(l.Addresses, prefix)
}

func (p *seedParser) addRoute(l *Link, field string, to netip.Prefix, via, metric string) {
	route := Route{To: to.Masked(), Metric: p.metric(field+".metric", metric)}
	if via != "" {
		route.Via = p.address(field, via)
		if route.Via.Is4() != to.Addr().Is4() {
			p.fail(field, "the gateway and the destination are of different families")
		}
	}
	if route.Via.IsUnspecified() {
		route.Via = netip.Addr{}
	}
	l.Routes = append(l.Routes, route)
}

func (p *seedParser) addGateway(l *Link, field, via, metric string) {
	if via != "" {
		p.addRoute(l, field, defaultRoute(p.address(field, via)).To, via, metric)
	}
}

// addDNS takes items that hold several values with spaces between them too, as cloud-init does.
func (p *seedParser) addDNS(l *Link, field string, servers, domains []string) {
	for server := range strings.FieldsSeq(strings.Join(servers, " ")) {
		if ip := p.address(field, server); len(l.DNS) <= maxDNS && !slices.Contains(l.DNS, ip) {
			l.DNS = append(l.DNS, ip)
		}
	}
	for domain := range strings.FieldsSeq(strings.Join(domains, " ")) {
		p.text(field, domain, domainName, "DNS names to search")
		if len(l.Domains) <= maxDNS && !slices.Contains(l.Domains, domain) {
			l.Domains = append(l.Domains, domain)
		}
	}
	if len(l.DNS) > maxDNS || len(l.Domains) > maxDNS {
		p.fail(field, fmt.Sprintf("want at most %d servers and %d domains", maxDNS, maxDNS))
	}
}
