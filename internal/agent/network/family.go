package network

import (
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// familiesFile has the families of the node's addresses, if the cluster decided them.
const familiesFile = paths.StateDir + "/ip-families"

// Family is "IPv4" or "IPv6".
type Family string

const (
	ipv4 Family = "IPv4"
	ipv6 Family = "IPv6"
)

func familyOf(ip netip.Addr) Family {
	if ip.Is4() {
		return ipv4
	}
	return ipv6
}

func (f Family) has(ip netip.Addr) bool { return ip.IsValid() && familyOf(ip) == f }

// usable reports whether ip may be a node's address in this family.
func (f Family) usable(ip netip.Addr) bool { return f.has(ip) && ip.IsGlobalUnicast() }

// ClusterFamilies returns a cluster's families, the primary one first, or nil if they are
// not known. It goes by the service subnets, or else the pod bridge's. Both are comma-separated.
func ClusterFamilies(serviceSubnets, bridge string) []Family {
	if families := subnetFamilies(serviceSubnets); len(families) > 0 {
		return families
	}
	// A bridge of one family says nothing about the node's own address.
	if families := subnetFamilies(bridge); len(families) > 1 {
		return families
	}
	return nil
}

func subnetFamilies(subnets string) []Family {
	var families []Family
	for text := range strings.SplitSeq(subnets, ",") {
		subnet, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err == nil && !slices.Contains(families, familyOf(subnet.Addr())) {
			families = append(families, familyOf(subnet.Addr()))
		}
	}
	return families
}

// SaveFamilies records the families of the node's addresses for later boots, and warns if they are not the cluster's.
func SaveFamilies(h *host.Host, log *slog.Logger, a Addresses, cluster []Family) error {
	if !slices.Equal(cluster, a.families()) {
		log.Warn("the node has no address in one of the cluster's families", "cluster", cluster, "ip", a.IPs)
	}
	var text string
	for _, f := range a.families() {
		text += string(f) + "\n"
	}
	return h.WriteFile(familiesFile, []byte(text), 0o644)
}

// RemoveFamilies removes what SaveFamilies wrote in an earlier run.
func RemoveFamilies(h *host.Host) error { return h.RemoveAll(familiesFile) }

// LoadFamilies returns what SaveFamilies recorded, if anything.
func LoadFamilies(h *host.Host) []Family {
	var families []Family
	for f := range strings.FieldsSeq(h.Text(familiesFile)) {
		families = append(families, Family(f))
	}
	return families
}
