package agent

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/safeurl"
	"github.com/nodebake/nodebake/manifests"
)

const (
	routesUnit = "nodebake-routes.service"
	routesEnv  = runDir + "/routes.env"
)

func (a *agent) routeForwardedAddresses(ctx context.Context) error {
	if a.joiningControlPlane() {
		return nil
	}
	return a.startRoutes(ctx)
}

// routeOnceMember is for a new member of the control plane. Until it has an API
// server of its own, it needs the load balancer to lead to the others.
func (a *agent) routeOnceMember(ctx context.Context) error {
	if !a.joiningControlPlane() {
		return nil
	}
	return a.startRoutes(ctx)
}

// joiningControlPlane is true of a cloud-config with no kubeadm configuration too: its commands may do anything.
func (a *agent) joiningControlPlane() bool {
	if a.mode == delegated && a.input.cloud != nil {
		role := a.input.cloud.Kubeadm().Role
		return role == "" || role == manifests.RoleControlPlaneJoin
	}
	return a.mode == provision && a.config != nil && a.config.Role == manifests.RoleControlPlaneJoin
}

// startRoutes leaves the work to a unit: the addresses change while
// the node runs, and a later boot must not wait for the metadata service.
func (a *agent) startRoutes(ctx context.Context) error {
	if a.platform.ForwardedAddresses == nil || !a.Host.Running() {
		return nil
	}
	if a.fromBundle() && a.Host.Exists("/usr/bin/google_guest_agent") {
		return nil // it keeps these routes
	}
	args := []string{"--platform=" + a.platform.Name}
	if a.MetadataURL != "" {
		args = append(args, "--metadata-url="+safeurl.Label(a.MetadataURL))
	}
	if err := a.writeEnvFile(routesEnv, "ROUTES_ARGS="+quoteArgs(args)+"\n"); err != nil {
		return err
	}
	// It may be masked, where Google's guest agent does this job.
	if err := a.Host.Run(ctx, "systemctl", "start", "--no-block", routesUnit); err != nil {
		a.Log.Warn("load balancers' addresses are not routed to this machine", "error", err)
	}
	return nil
}

// withdrawRoutes undoes what an earlier run without a config did, which would hide the control plane from a new member.
func (a *agent) withdrawRoutes(ctx context.Context) error {
	if !a.acting() || !a.Host.Exists(routesEnv) || a.Host.Exists(kubeadmBegun) {
		return nil
	}
	if err := a.Host.Run(ctx, "systemctl", "stop", routesUnit); err != nil {
		return fault.Retryable(fault.Unit, "%w", err).WithHint("see \"systemctl status " + routesUnit + "\"")
	}
	if err := setLocalRoutes(ctx, a.Host, nil); err != nil {
		return err
	}
	return a.Host.RemoveAll(routesEnv)
}

// FollowRoutes keeps the addresses that the platform's load balancers forward routed to this machine, until ctx ends.
func FollowRoutes(ctx context.Context, opts Options) error {
	return followRoutes(ctx, opts, pace{poll: time.Second, patience: time.Minute})
}

func followRoutes(ctx context.Context, opts Options, pace pace) error {
	p, err := platform.New(opts.Host, platform.Options{
		Name: opts.Platform, MetadataURL: opts.MetadataURL, Poll: pace.poll, Timeout: pace.patience, Log: opts.Log,
	})
	if err != nil {
		return err
	}
	if p.ForwardedAddresses == nil {
		return fault.New(fault.Platform, "the platform %s forwards no addresses", p.Name).WithHint("only GCE needs this command")
	}
	// Routes are checked even if nothing has changed, since a link that goes down loses them.
	for clean := false; ; {
		wanted, err := p.ForwardedAddresses(ctx)
		if err == nil && (len(wanted) > 0 || !clean) {
			err = setLocalRoutes(ctx, opts.Host, wanted)
			clean = err == nil && len(wanted) == 0
		}
		if err != nil && ctx.Err() == nil {
			opts.Log.Warn("the routes stay as they are", "error", err)
		}
		if sleep(ctx, pace.poll) != nil {
			return nil //nolint:nilerr // being stopped is how it ends
		}
	}
}

// setLocalRoutes makes wanted the only local routes of protocol 66, the number that Google's own agent uses.
func setLocalRoutes(ctx context.Context, h *host.Host, wanted []netip.Prefix) error {
	ours := []string{"dev", "eth0", "table", "local", "proto", "66"}
	var present []netip.Prefix
	for _, family := range []string{"-4", "-6"} {
		out, err := h.System.Run(ctx, append([]string{"ip", family, "route", "show"}, ours...)...)
		if err != nil {
			return fmt.Errorf("list the local routes: %w", err)
		}
		for line := range strings.Lines(out) {
			if f := strings.Fields(line); len(f) > 1 && f[0] == "local" {
				if p, ok := platform.ParseRange(f[1]); ok {
					present = append(present, p)
				}
			}
		}
	}
	var failed error
	change := func(verb string, these, except []netip.Prefix) {
		for _, p := range these {
			if slices.Contains(except, p) {
				continue
			}
			if err := h.Run(ctx, append([]string{"ip", "route", verb, "local", p.String()}, ours...)...); err != nil {
				failed = err
			}
		}
	}
	change("add", wanted, present)
	change("delete", present, wanted)
	return failed
}
