package agent

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// rebootedFrom names the boot that the reboot is to end. As long as that boot
// lasts the reboot is still due, however often the agent is killed.
const rebootedFrom = paths.StateDir + "/rebooted-from"

func (a *agent) rebootIfAsked(ctx context.Context) error {
	if a.config == nil || !a.config.Reboot {
		return nil
	}
	if a.mode == restore && a.Host.Exists(rebootedFrom) && a.Host.Text(rebootedFrom) != bootID(a.Host) {
		return nil
	}
	if err := a.Host.WriteFile(rebootedFrom, []byte(bootID(a.Host)+"\n"), 0o644); err != nil {
		return err
	}
	a.notice("This run ends by rebooting, once, as the node config asks.")
	// The shutdown stops this very service, which is no failure.
	if err := a.Host.Run(context.WithoutCancel(ctx), "systemctl", "--no-block", "reboot"); err != nil && ctx.Err() == nil {
		return fault.Retryable(fault.Unit, "reboot: %w", err).WithHint("see what holds it up with \"systemd-inhibit --list\"")
	}
	return nil
}
