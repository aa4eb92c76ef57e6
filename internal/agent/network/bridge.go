package network

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/netip"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/networkd"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// bridgeFormat takes the MTU, the ranges and the routes. It keeps its leases
// under /run, so that the pods that a reboot ends do not keep their addresses.
//
//go:embed bridge.conflist.tmpl
var bridgeFormat string

// WriteBridge gives pods a network on this node alone, if subnets, which are comma-separated, is not empty.
func WriteBridge(h *host.Host, subnets string, mtu int) error {
	if subnets == "" {
		return nil
	}
	var ranges, routes []string
	for text := range strings.SplitSeq(subnets, ",") {
		subnet, err := netip.ParsePrefix(text)
		if err != nil {
			return fault.New(fault.BadConfig, "network.bridge: %w", err)
		}
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": "%s"}]`, subnet.Masked()))
		routes = append(routes, fmt.Sprintf(`{"dst": "%s"}`, netip.PrefixFrom(subnet.Addr(), 0).Masked()))
	}
	conf := fmt.Appendf(nil, bridgeFormat, cmp.Or(mtu, networkd.DefaultMTU), strings.Join(ranges, ", "), strings.Join(routes, ", "))
	return h.WriteFile(paths.CNIConfigDir+"/10-nodebake.conflist", conf, 0o644)
}
