package hooks

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/agent/runlog"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// rebootedFrom holds the ID of the boot that the reboot is to end. As long as
// that boot lasts the reboot is still due, however often the agent is killed.
const rebootedFrom = paths.StateDir + "/rebooted-from"

// Rebooted reports whether a reboot that Reboot asked for has happened.
func Rebooted(h *host.Host) bool {
	return h.Exists(rebootedFrom) && h.Text(rebootedFrom) != h.BootID()
}

// Reboot asks systemd for a reboot, and does not wait for it.
func Reboot(ctx context.Context, h *host.Host, log *runlog.Logger) error {
	if err := h.WriteFile(rebootedFrom, []byte(h.BootID()+"\n"), 0o644); err != nil {
		return err
	}
	log.Notice("This run ends by rebooting, once, as the node config asks.")
	// The shutdown stops the agent's own service, which is not a failure.
	if err := h.Run(context.WithoutCancel(ctx), "systemctl", "--no-block", "reboot"); err != nil && ctx.Err() == nil {
		return fault.Retryable(fault.Unit, "reboot: %w", err).WithHint(`see what blocks it with "systemd-inhibit --list"`)
	}
	return nil
}
