package agent

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/containerd"
)

// stopContainerd comes before a change to containerd's proxy, trust, settings or
// storage, so that a run killed in between leaves no daemon with the old ones.
// Starting kubelet starts it again.
func (a *agent) stopContainerd(ctx context.Context) error {
	if err := a.Host.Run(ctx, "systemctl", "stop", "containerd.service"); err != nil {
		return fault.Retryable(fault.Unit, "stop containerd: %w", err).WithHint("read \"journalctl -u containerd\"")
	}
	return nil
}

// startContainerd is for a step that needs it before kubelet has started.
func (a *agent) startContainerd(ctx context.Context) error {
	if err := a.Host.Run(ctx, "systemctl", "start", "containerd.service"); err != nil {
		return fault.Retryable(fault.Unit, "containerd did not start: %w", err).WithHint("read \"journalctl -u containerd\"")
	}
	return nil
}

// writeForContainerd writes a file that containerd reads only as it starts, stopping it first if the file changes.
func (a *agent) writeForContainerd(ctx context.Context, name string, data []byte, mode fs.FileMode) error {
	if old, err := a.Host.ReadFile(name); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := a.stopContainerd(ctx); err != nil {
		return err
	}
	return a.Host.WriteFile(name, data, mode)
}

// checkContainerd names the file that would keep containerd from starting. kubelet would only time out.
func (a *agent) checkContainerd(ctx context.Context) error {
	if err := containerd.Check(ctx, a.Host, a.Host.System.Run); err != nil {
		return fault.New(fault.BadConfig, "%w", err).WithHint("correct that file where it comes from: the node config's files or hooks, or the recipe")
	}
	// A bundle of release 0.1.0 has no baked defaults, and a unit that does not merge. On 1.7 the logins would replace all of CRI's settings.
	if a.Host.Exists(containerd.DefaultsPath) || !a.Host.Exists(containerd.LoginsPath) {
		return nil
	}
	if err := a.stopContainerd(ctx); err != nil {
		return err
	}
	_, err := containerd.Apply(ctx, a.Host, a.Host.System.Run)
	return err
}

// explainContainerd adds what is wrong with containerd's configuration to the failure
// of a step whose commands write that configuration, and may have tripped over it.
func explainContainerd(run func(*agent, context.Context) error) func(*agent, context.Context) error {
	return func(a *agent, ctx context.Context) error {
		err := run(a, ctx)
		if err == nil || ctx.Err() != nil || !a.Host.Running() || a.Host.DryRun() {
			return err
		}
		if cause := containerd.Check(ctx, a.Host, a.Host.System.Run); cause != nil {
			return fmt.Errorf("%w; containerd cannot start: %w", err, cause)
		}
		return err
	}
}
