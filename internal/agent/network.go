package agent

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
)

// network is how the node is attached in this boot.
type network struct {
	// ips are kubelet's --node-ip. Only a folder or a dry run may have none.
	ips []netip.Addr
	// nic has the first of them. It is zero if none does.
	nic host.Interface
}

// awaitAddress finds the node's addresses. kubelet must be told them: otherwise
// it looks its own name up, and waits long for a resolver that is silent.
func (a *agent) awaitAddress(ctx context.Context) error {
	var wanted []netip.Addr
	if a.config != nil {
		for _, s := range a.config.Node.IP {
			ip, err := netip.ParseAddr(s)
			if err != nil {
				return fault.New(fault.BadConfig, "node.ip: %w", err)
			}
			wanted = append(wanted, ip.Unmap())
		}
	}
	a.network = network{ips: wanted}
	if !a.Host.Running() {
		return nil
	}
	deadline, seen, settled := time.Now().Add(a.pace.patience), 0, false
	for {
		nics, err := a.Host.System.Interfaces()
		if err != nil {
			return fmt.Errorf("list the network interfaces: %w", err)
		}
		// On a slow boot the wait may be nearly over before DHCP has had its chance.
		if len(nics) > seen {
			deadline, seen = time.Now().Add(a.pace.patience), len(nics)
		}
		late := time.Now().After(deadline) || a.Host.DryRun()
		var p pick
		switch {
		case len(wanted) == 0:
			p = a.pickAddresses(nics, late)
		case wanted[0].IsUnspecified():
			// To kubelet, 0.0.0.0 and :: mean any address of their family.
			p = a.pickIn(familyOf(wanted[0]), nics, late)
		default:
			p.network, _ = findAddresses(nics, wanted)
		}
		switch {
		case p.found():
			a.network = p.network
			a.families.sought = a.clusterFamilies()
			a.Log.Info("found the node's address", "ip", p.ips, "interface", p.nic.Name)
			return nil
		case late && seen == 0 && !settled && !a.Host.DryRun():
			// udev may be yet to load the driver. If it is stuck, that changes nothing here.
			_ = a.Host.Run(ctx, "udevadm", "settle", "--timeout=60")
			deadline, settled = time.Now().Add(a.pace.patience/4), true
		case late:
			return a.withoutAddress(wanted, p.awaited)
		}
		if err := sleep(ctx, a.pace.poll/2); err != nil {
			return err
		}
	}
}

func (a *agent) withoutAddress(wanted []netip.Addr, awaited string) error {
	switch {
	case a.mode == idle, a.Host.DryRun():
		return nil
	case len(wanted) > 0:
		return fault.Retryable(fault.NoNetwork, "node.ip is %v, which the network interfaces do not have", wanted).
			WithHint("compare it with \"ip address\", or leave node.ip out")
	case awaited != "":
		return fault.Retryable(fault.NoNetwork, "the node's address is to be %s, which is not there", awaited).
			WithHint("see \"networkctl status --all\" for the link and for which card matches; node.ip chooses another address")
	case a.standalone():
		a.Log.Warn("no network interface has an address; a standalone kubelet makes do with loopback")
		a.network.ips = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
		return nil
	}
	return fault.Retryable(fault.NoNetwork, "no network interface has an address from which to reach the cluster").
		WithHint("check the link and the DHCP server with \"networkctl status\"")
}

// networkdValue returns KEY's value in one of systemd-networkd's state files, or "".
func (a *agent) networkdValue(file, key string) string {
	for line := range strings.Lines(a.Host.Text("/run/systemd/netif/" + file)) {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
