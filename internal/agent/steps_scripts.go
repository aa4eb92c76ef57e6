package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodebake/nodebake/internal/agent/cloudinit"
	"github.com/nodebake/nodebake/internal/agent/hooks"
	"github.com/nodebake/nodebake/internal/agent/network"
	"github.com/nodebake/nodebake/internal/agent/source"
)

// This file has the steps that run the user's scripts, or wait for a cloud-init that does.

func (r *run) runBootScripts(ctx context.Context) error {
	scripts := slices.Clone(r.config.Boothooks)
	if len(scripts) > 0 {
		// A boothook expects the network, but may also be what sets it up.
		if _, err := network.WaitForAddresses(ctx, r.host, r.log.Logger, r.poll, network.AddressRequest{Optional: true}); err != nil {
			return err
		}
	}
	if r.config.BootScript != nil {
		scripts = append(scripts, hooks.Script{Name: "bootcmd", Text: r.config.BootScript})
	}
	_, err := hooks.RunPerBoot(ctx, r.host, r.log, scripts, []string{"INSTANCE_ID=" + r.metadata.InstanceID})
	return err
}

func (r *run) runLateScripts(ctx context.Context) error {
	scripts := r.config.LateScripts
	if !r.image.HasCloudInit() {
		scripts = slices.Concat(scripts, hooks.InPerBootDir(r.host))
	}
	scripts = slices.Concat(scripts, r.startupScripts(ctx))
	if len(scripts) == 0 {
		return nil
	}
	if err := r.awaitBaseline(ctx); err != nil {
		return err
	}
	ran, err := hooks.RunPerBoot(ctx, r.host, r.log, scripts, r.proxy().Env())
	if err != nil || !ran || r.mode != provision {
		return err
	}
	return r.recordBaseline(ctx) // their first run is part of provisioning
}

// startupScripts asks the platform in each boot, as its own agent would. The node works without them, so a failure is a warning.
func (r *run) startupScripts(ctx context.Context) []hooks.Script {
	if r.platform.StartupScripts == nil || r.host.Recording() {
		return nil
	}
	found, err := r.platform.StartupScripts(ctx)
	errs := []error{err}
	var scripts []hooks.Script
	for _, s := range found {
		script := hooks.StartupScript(s.Name, nil)
		if script.HasRun(r.host) {
			continue
		}
		r.log.AddURL(s.URL)
		script.Text, err = source.ReadStartupScript(ctx, s, r.fetcher().URL)
		if err == nil {
			scripts = append(scripts, script)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		r.log.Notice("A startup script was not run: " + err.Error())
	}
	return scripts
}

// waitForCloudInit makes the status and the baseline cover what the image's cloud-init does.
func (r *run) waitForCloudInit(ctx context.Context) error {
	// With --config, cloud-init's own commands may be what runs the agent.
	if !r.image.HasCloudInit() || r.opts.Config != "" || !r.host.Live() {
		return nil
	}
	if !r.leftToCloudInit && (r.mode == idle || r.image.FromBundle()) {
		return nil
	}
	var errs []string
	wait := func() (err error) {
		errs, err = cloudinit.Wait(ctx, r.host, max(10*r.poll.Interval, time.Millisecond))
		return err
	}
	var err error
	if r.mode == idle {
		err = r.withoutLock(wait)
	} else {
		err = wait()
	}
	if err != nil || !r.leftToCloudInit || r.mode == superseded {
		return err
	}
	return cloudinit.Judge(r.host, r.log, errs, func() error {
		if r.mode != idle {
			return nil // the step "baseline" follows
		}
		return r.recordBaseline(ctx)
	})
}
