package drift

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// pendingPath exists from Start until Record has ended. It outlasts a kill of the agent and a loss of power.
	pendingPath = paths.StateDir + "/baseline.pending"
	unit        = "nodebake-baseline.service"
)

// Start has a unit call Record, and does not wait for it.
func Start(ctx context.Context, h *host.Host) error {
	if err := h.WriteFile(pendingPath, nil, 0o644); err != nil {
		return err
	}
	// One that an earlier run has started may have passed a file that has changed since.
	return h.Run(ctx, "systemctl", "restart", "--no-block", unit)
}

// Pending reports whether Start has asked for a baseline that is not recorded yet.
func Pending(h *host.Host) bool { return h.Exists(pendingPath) }

// Await reports whether nothing is left to record. After poll's timeout it stops the unit, so that the caller can call Record.
func Await(ctx context.Context, h *host.Host, poll retry.Poller) bool {
	poll.Interval *= 5 // only the status waits for this
	done, _ := poll.Until(ctx, func() (bool, error) { return !Pending(h), nil })
	if !done {
		_ = h.Run(ctx, "systemctl", "stop", unit) // it may be masked
	}
	return done
}
