package agent

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/nodebake/nodebake/internal/agent/capa"
	"github.com/nodebake/nodebake/internal/agent/cleanup"
	"github.com/nodebake/nodebake/internal/agent/cluster"
	"github.com/nodebake/nodebake/internal/agent/controlplane"
	"github.com/nodebake/nodebake/internal/agent/drift"
	"github.com/nodebake/nodebake/internal/agent/hooks"
	"github.com/nodebake/nodebake/internal/agent/platform"
	"github.com/nodebake/nodebake/internal/agent/state"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// This file has the steps that end the run.

func (r *run) keepKubeletFiles(ctx context.Context) error {
	if r.config.Disks().Empty() {
		return nil
	}
	return r.disks().KeepKubeletFiles(ctx)
}

func (r *run) removeToken(ctx context.Context) error {
	if r.member != nil {
		if err := r.member.ScrubConfig(); err != nil {
			return err
		}
	}
	return cluster.RemoveBootstrapFiles(ctx, r.host, r.config.BootstrapFiles)
}

// requestBaseline has provisioning's changes to the image's files recorded, so that "check" can tell them from drift.
// kubelet is not Ready yet, so a unit with a low priority does that.
func (r *run) requestBaseline(ctx context.Context) error {
	if r.host.DryRun() || r.image.FileList == nil {
		return nil
	}
	return drift.Request(ctx, r.host)
}

// awaitBaseline comes before whatever must find the baseline there: a script, a shutdown, and the end of the run.
func (r *run) awaitBaseline(ctx context.Context) error {
	if !r.host.Live() || drift.Await(ctx, r.host, r.poll) {
		return nil
	}
	return r.recordBaseline(ctx)
}

func (r *run) recordBaseline(ctx context.Context) error {
	if r.host.DryRun() {
		return nil
	}
	// The node works without it, so a failure here does not fail provisioning.
	if err := drift.Record(ctx, r.host); err != nil && ctx.Err() == nil {
		r.log.Warn(`provisioning's changes were not recorded; "nodebake-agent check" will show them as drift`, "error", err)
	}
	return context.Cause(ctx)
}

// scrubPending exists from just before provisioning is complete until the other copies of the user data are scrubbed.
const scrubPending = paths.StateDir + "/scrub.pending"

func (r *run) saveState(ctx context.Context) error {
	if r.scrubbed && !r.host.Recording() {
		if err := r.host.WriteFile(scrubPending, nil, 0o644); err != nil {
			return err
		}
	}
	if r.config.Manages.Kubelet || !state.Provisioned(r.host) {
		return state.Save(r.host, r.identity, r.document)
	}
	// The Joiner's commands came from --target cloud-init, and have saved the config that they were
	// printed from. That applies from here on, but its own Joiner has not waited for anything.
	// The clean-up must still keep the files that the cloud-config wrote.
	joiner, written := r.joiner, r.config.DeferredFiles
	err := r.loadState(ctx)
	r.joiner, r.config.DeferredFiles = joiner, written
	return err
}

// scrubUserData replaces the copies that nodebake itself has made of the user data.
func (r *run) scrubUserData(context.Context) error {
	if err := capa.RemoveCopy(r.host); err != nil {
		return err
	}
	if !r.host.Exists(scrubPending) {
		return nil
	}
	var err error
	if r.opts.Config == filepath.Join(r.host.Root, paths.UserConfig) {
		err = r.host.WriteFile(paths.UserConfig, r.document, 0o600)
	} else {
		err = platform.ReplaceSavedUserData(r.host, r.document)
	}
	if err != nil {
		return err
	}
	return r.host.RemoveAll(scrubPending)
}

func (r *run) startCleanup(ctx context.Context) error {
	// A standalone node is for trying the whole image. And what a machine needs is not known until it has joined.
	if r.config.Standalone() || !r.joiner.Joined(r.host) {
		return nil
	}
	return cleanup.Start(ctx, r.host, r.log.Logger, cleanup.Usage{
		Manifest: &r.image.Manifest, Kubernetes: cmp.Or(r.image.LinkedKubernetes(r.host), r.identity.Kubernetes),
		ControlPlane: r.config.RunsKubeadm() || controlplane.HasAPIServer(r.host), Features: r.features, UserFile: r.config.Writes,
	})
}

func (r *run) rebootOnce(ctx context.Context) error {
	if !r.config.Reboot || r.mode == restore && hooks.Rebooted(r.host) {
		return nil
	}
	if err := r.awaitBaseline(ctx); err != nil {
		return err
	}
	return hooks.Reboot(ctx, r.host, r.log)
}
