package agent

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const bridgeFormat = `{
  "cniVersion": "1.0.0",
  "name": "nodebake",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "cni0",
      "mtu": %d,
      "isGateway": true,
      "ipMasq": true,
      "hairpinMode": true,
      "ipam": {
        "type": "host-local",
        "dataDir": "/run/cni/networks",
        "ranges": [%s],
        "routes": [%s]
      }
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`

// writeBridge gives pods a network on this node alone. Its leases are kept
// under /run, so that the pods that a reboot ends do not keep their addresses.
func (a *agent) writeBridge(context.Context) error {
	if a.config.Network.Bridge == "" {
		return nil
	}
	var ranges, routes []string
	for text := range strings.SplitSeq(a.config.Network.Bridge, ",") {
		subnet, err := netip.ParsePrefix(text)
		if err != nil {
			return fault.New(fault.BadConfig, "network.bridge: %w", err)
		}
		ranges = append(ranges, fmt.Sprintf(`[{"subnet": "%s"}]`, subnet.Masked()))
		routes = append(routes, fmt.Sprintf(`{"dst": "%s"}`, netip.PrefixFrom(subnet.Addr(), 0).Masked()))
	}
	mtu := a.network.nic.MTU
	if mtu == 0 {
		mtu = 1500
	}
	conf := fmt.Appendf(nil, bridgeFormat, mtu, strings.Join(ranges, ", "), strings.Join(routes, ", "))
	return a.Host.WriteFile(paths.CNIConfigDir+"/10-nodebake.conflist", conf, 0o644)
}
