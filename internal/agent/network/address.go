package network

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/retry"
)

// Addresses are the node's in this boot.
type Addresses struct {
	// IPs are kubelet's --node-ip. Only a directory, a dry run or an optional request may leave them empty.
	IPs []netip.Addr
	// NIC has the first of them. It is zero if none does.
	NIC host.Interface
	// searched are the families in which they were looked for.
	searched []Family
}

func (a Addresses) families() []Family {
	var families []Family
	for _, ip := range a.IPs {
		families = append(families, familyOf(ip))
	}
	return families
}

// Match reports whether the addresses are in these families, or are the outcome of a search in them.
func (a Addresses) Match(families []Family) bool {
	return slices.Equal(families, a.families()) || slices.Equal(families, a.searched)
}

// IPv4 returns the IPv4 address, or "".
func (a Addresses) IPv4() string {
	if i := slices.IndexFunc(a.IPs, netip.Addr.Is4); i >= 0 {
		return a.IPs[i].String()
	}
	return ""
}

// AddressRequest says which addresses the node needs.
type AddressRequest struct {
	// IPs is node.ip. If it is empty, the addresses are selected by the other fields.
	IPs []string
	// Families are the cluster's, the primary one first, if they are known.
	Families []Family
	// Server is the API server's URL, or "".
	Server string
	// Standalone means that there is no cluster to reach, so that loopback will do.
	Standalone bool
	// Optional means that having no address is not an error.
	Optional bool
}

// WaitForAddresses returns the node's addresses. kubelet must be told them: otherwise
// it resolves its own name, and waits a long time if the resolver does not answer.
func WaitForAddresses(ctx context.Context, h *host.Host, log *slog.Logger, poll retry.Poller, req AddressRequest) (Addresses, error) {
	s, err := newSelector(h, req)
	if err != nil {
		return Addresses{}, err
	}
	if !h.Running() {
		return Addresses{IPs: s.wanted}, nil
	}
	c, err := s.poll(ctx, poll)
	switch {
	case err != nil:
		return Addresses{}, err
	case c.found():
		log.Info("found the node's address", "ip", c.ips, "interface", c.nic.Name)
		return Addresses{IPs: c.ips, NIC: c.nic, searched: req.Families}, nil
	case req.Optional, h.DryRun():
		return Addresses{IPs: s.wanted}, nil
	case len(s.wanted) > 0:
		return Addresses{}, fault.Retryable(fault.NoNetwork, "node.ip is %v, which the network interfaces do not have", s.wanted).
			WithHint(`compare it with "ip address", or leave node.ip out`)
	case c.pending != "":
		return Addresses{}, fault.Retryable(fault.NoNetwork, "still waiting for the node's address: %s", c.pending).
			WithHint(`see "networkctl status --all" for the link and for which interface matches; node.ip chooses another address`)
	case req.Standalone:
		log.Warn("no network interface has an address; a standalone kubelet uses loopback")
		return Addresses{IPs: []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}}, nil
	}
	return Addresses{}, fault.Retryable(fault.NoNetwork, "no network interface has an address from which to reach the cluster").
		WithHint(`check the link and the DHCP server with "networkctl status"`)
}

func newSelector(h *host.Host, req AddressRequest) (*selector, error) {
	s := &selector{host: h, families: req.Families, standalone: req.Standalone}
	for _, text := range req.IPs {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fault.New(fault.BadConfig, "node.ip: %w", err)
		}
		s.wanted = append(s.wanted, ip.Unmap())
	}
	s.server, _ = netip.ParseAddr(hostOf(req.Server)) // it may be a name
	return s, nil
}

// hostOf returns a URL's host name or address, or "".
func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// poll returns the first choice that has addresses or, after the timeout, the last one.
func (s *selector) poll(ctx context.Context, poll retry.Poller) (c choice, err error) {
	deadline, seen, settled := time.Now().Add(poll.Timeout), 0, false
	err = untilDone(ctx, s.host, poll.Interval/2, func() (bool, error) {
		nics, err := s.host.System.Interfaces()
		if err != nil {
			return false, fmt.Errorf("list the network interfaces: %w", err)
		}
		// A new interface restarts the timeout, which on a slow boot may be nearly over before DHCP has begun.
		if len(nics) > seen {
			deadline, seen = time.Now().Add(poll.Timeout), len(nics)
		}
		s.nics, s.timedOut = nics, time.Now().After(deadline) || s.host.DryRun()
		c = s.choose()
		if !c.found() && s.timedOut && seen == 0 && !settled && !s.host.DryRun() {
			// udev may not have loaded the driver yet.
			s.host.SettleUdev(ctx)
			deadline, settled = time.Now().Add(poll.Timeout/4), true
			return false, nil
		}
		return c.found() || s.timedOut, nil
	})
	return c, err
}

// untilDone calls check at each change of the network. networkd writes its own state a moment
// after one, so it also calls check after a delay, which grows from interval while nothing changes.
func untilDone(ctx context.Context, h *host.Host, interval time.Duration, check func() (bool, error)) error {
	watch := h.WatchNetwork()
	defer watch.Close()
	delay := retry.Backoff{Initial: interval, Max: 20 * interval}
	for quiet := 1; ; quiet++ {
		if done, err := check(); done || err != nil {
			return err
		}
		changed, err := watch.Wait(ctx, delay.Delay(quiet))
		if err != nil {
			return err
		}
		if changed {
			quiet = 0
		}
	}
}
