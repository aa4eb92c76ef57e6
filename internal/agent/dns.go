package agent

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
)

const (
	// podResolvConf is the resolvConf of the baked kubelet configuration.
	podResolvConf = runDir + "/resolv.conf"
	// resolvedUpstream is where systemd-resolved lists the servers behind its stub.
	resolvedUpstream = "/run/systemd/resolve/resolv.conf"
	hostResolvConf   = "/etc/resolv.conf"
	resolvedDropIn   = "/etc/systemd/resolved.conf.d/50-nodebake.conf"
)

// configureSearchDomains tells systemd-resolved, which lists them before those of the interfaces.
func (a *agent) configureSearchDomains(ctx context.Context) (err error) {
	switch domains := a.config.Network.SearchDomains; {
	case len(domains) > 0:
		err = a.Host.WriteFile(resolvedDropIn, []byte("[Resolve]\nDomains="+strings.Join(domains, " ")+"\n"), 0o644)
	case a.Host.Exists(resolvedDropIn):
		err = a.Host.RemoveAll(resolvedDropIn)
	default:
		return nil
	}
	if err != nil || !a.Host.Exists(resolvedUpstream) {
		return err
	}
	if err := a.Host.Run(ctx, "systemctl", "try-restart", "systemd-resolved.service"); err != nil {
		return fault.Retryable(fault.Unit, "give systemd-resolved the search domains: %w", err).WithHint("read \"journalctl -u systemd-resolved\"")
	}
	return nil
}

// withSearch puts domains before those that a resolv.conf has. Of its search and domain lines only the last counts.
func withSearch(conf string, domains []string) (merged string) {
	var own, all []string
	for line := range strings.Lines(conf) {
		if f := strings.Fields(line); len(f) > 0 && (f[0] == "search" || f[0] == "domain") {
			own = f[1:]
		} else {
			merged += line
		}
	}
	for _, domain := range slices.Concat(domains, own) {
		if domain != "." && !slices.Contains(all, domain) {
			all = append(all, domain)
		}
	}
	return merged + "search " + strings.Join(all, " ") + "\n"
}

// provideResolver gives kubelet a resolv.conf that works in a pod, where a
// server on loopback, such as systemd-resolved's stub, is out of reach.
func (a *agent) provideResolver(context.Context) error {
	if a.Host.Exists(resolvedUpstream) {
		return a.Host.Symlink(resolvedUpstream, podResolvConf)
	}
	conf, servers := withoutLoopback(a.Host.Text(hostResolvConf))
	if servers == 0 {
		if conf, servers = withoutLoopback(a.networkdResolvConf()); servers == 0 {
			a.Log.Warn("no DNS server is known, so pods cannot look up names outside the cluster")
		}
	}
	if a.config != nil && len(a.config.Network.SearchDomains) > 0 {
		conf = withSearch(conf, a.config.Network.SearchDomains)
	}
	if err := a.Host.WriteFile(podResolvConf, []byte(conf), 0o644); err != nil {
		return err
	}
	if a.Host.Exists(hostResolvConf) || !a.Host.Running() {
		return nil
	}
	// With systemd-resolved masked its link dangles, and kubelet could not look the API server up.
	return a.Host.Symlink(podResolvConf, hostResolvConf)
}

// networkdResolvConf is what DHCP and the network's configuration say about DNS.
func (a *agent) networkdResolvConf() string {
	var conf strings.Builder
	for server := range strings.FieldsSeq(a.networkdValue("state", "DNS")) {
		conf.WriteString("nameserver " + server + "\n")
	}
	if domains := a.networkdValue("state", "DOMAINS"); domains != "" {
		conf.WriteString("search " + domains + "\n")
	}
	return conf.String()
}

// withoutLoopback returns a resolv.conf with only those servers that a pod can use, and their number.
func withoutLoopback(conf string) (kept string, servers int) {
	for line := range strings.Lines(conf) {
		if f := strings.Fields(line); len(f) > 1 && f[0] == "nameserver" {
			if ip, err := netip.ParseAddr(f[1]); err != nil || ip.IsLoopback() {
				continue
			}
			servers++
		}
		kept += strings.TrimSpace(line) + "\n"
	}
	return kept, servers
}
