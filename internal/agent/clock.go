package agent

import (
	"context"
	"strings"
	"unicode"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/dropin"
)

const (
	// chronySources holds the image's pool until the agent replaces it. Clouds
	// smear leap seconds, so their servers must not be mixed with others.
	chronySources   = "/etc/chrony/sources.d/nodebake.sources"
	chronyRefclock  = "/etc/chrony/conf.d/nodebake.conf"
	chronyDropIn    = dropin.ChronyPath
	timesyncdDropIn = "/etc/systemd/timesyncd.conf.d/nodebake.conf"
)

// configureClock gives chrony the config's servers, or else the platform's time source.
func (a *agent) configureClock(ctx context.Context) error {
	var sources, device string
	switch clock := a.platform.Clock; {
	case a.config != nil && len(a.config.Network.NTP) > 0:
		for _, server := range a.config.Network.NTP {
			if server == "" || strings.ContainsFunc(server, unicode.IsSpace) {
				return fault.New(fault.BadConfig, "network.ntp: %q is not a server", server).WithHint("give a host name or an address")
			}
			sources += "server " + server + " iburst\n"
		}
		if a.fromBundle() && !a.Host.Exists("/usr/sbin/chronyd") {
			return a.configureTimesyncd(ctx)
		}
	case a.fromBundle():
		return nil
	case clock.Server6 != "" && a.facts.LocalIPv4 == "":
		sources = "server " + clock.Server6 + " iburst\n"
	case clock.Server != "":
		sources = "server " + clock.Server + " iburst\n"
	case clock.Device == "":
		return nil
	case a.Host.Running() && !a.Host.Exists(clock.Device):
		// chronyd would refuse to start.
		a.Log.Warn("the platform's clock is missing, so chrony keeps its sources", "device", clock.Device)
		return nil
	default:
		device = clock.Device
	}

	if err := a.Host.WriteFile(chronySources, []byte(sources), 0o644); err != nil {
		return err
	}
	if device == "" && !a.Host.Exists(chronyDropIn) {
		// It fails if chronyd has not started yet, and then chronyd is yet to read the file.
		if err := a.Host.Run(ctx, "chronyc", "reload", "sources"); err != nil {
			a.Log.Info("chrony gets its sources when it starts", "error", err)
		}
		return nil
	}
	return a.setReferenceClock(ctx, device)
}

// configureTimesyncd is for a machine that was not baked, and has no chrony.
func (a *agent) configureTimesyncd(ctx context.Context) error {
	if !a.Host.Exists("/lib/systemd/systemd-timesyncd") {
		return fault.New(fault.BadConfig, "network.ntp: this machine has neither chrony nor systemd-timesyncd").WithHint("add chrony to the recipe's base.packages")
	}
	if err := a.Host.WriteFile(timesyncdDropIn, []byte("[Time]\nNTP=\nNTP="+strings.Join(a.config.Network.NTP, " ")+"\n"), 0o644); err != nil {
		return err
	}
	if err := a.Host.Run(ctx, "systemctl", "try-restart", "--no-block", "systemd-timesyncd.service"); err != nil {
		a.Log.Warn("systemd-timesyncd keeps its old servers until it restarts", "error", err)
	}
	return nil
}

// setReferenceClock makes device chrony's reference clock or, for "", takes it away. Only a restart does either.
func (a *agent) setReferenceClock(ctx context.Context, device string) (err error) {
	if device == "" {
		err = a.Host.RemoveAll(chronyRefclock)
	} else {
		if err = a.Host.WriteFile(chronyDropIn, []byte(dropin.AfterClock(device).Text), 0o644); err == nil {
			err = a.Host.WriteFile(chronyRefclock, []byte("refclock PHC "+device+" poll 3 dpoll -2 stratum 2\n"), 0o644)
		}
	}
	if err != nil {
		return err
	}
	if err := a.Host.Run(ctx, "systemctl", "try-restart", "--no-block", "chrony.service"); err != nil {
		a.Log.Warn("chrony keeps its old sources until it restarts", "error", err)
	}
	if device == "" {
		// Last, so that a run that was killed comes here again.
		return a.Host.RemoveAll(chronyDropIn)
	}
	return nil
}
