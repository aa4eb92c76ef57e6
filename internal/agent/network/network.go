// Package network configures a node's interfaces, DNS, host name, proxy, routes and pod bridge, and finds its addresses.
package network

import (
	"strings"

	"github.com/nodebake/nodebake/internal/agent/host"
)

// networkdValue returns KEY's value in one of systemd-networkd's state files, or "".
func networkdValue(h *host.Host, file, key string) string {
	for line := range strings.Lines(h.Text("/run/systemd/netif/" + file)) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
