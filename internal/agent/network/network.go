// Package network configures a node's interfaces, DNS, host name, proxy, routes and pod bridge, and finds its addresses.
package network

import (
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/systemd"
)

// networkdValue returns KEY's value in one of systemd-networkd's state files, or "".
func networkdValue(h *host.Host, file, key string) string {
	return systemd.Value(h.Text("/run/systemd/netif/"+file), key)
}
