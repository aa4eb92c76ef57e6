package drift

import (
	"context"

	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

// pendingPath exists from Request until Record has ended. It outlasts a kill of the agent and a loss of power.
const pendingPath = paths.StateDir + "/baseline.pending"

// Request makes nodebake-baseline.path start the unit that calls Record.
func Request(ctx context.Context, h *host.Host) error {
	// For a run that was killed, the unit may still be recording the node as that one left it.
	if Pending(h) {
		if err := h.RemoveAll(pendingPath); err != nil {
			return err
		}
		_ = h.Run(ctx, "systemctl", "stop", "nodebake-baseline.service") // it may be masked
	}
	return h.WriteFile(pendingPath, nil, 0o644)
}

// Pending reports whether a baseline has been requested and is not recorded yet.
func Pending(h *host.Host) bool { return h.Exists(pendingPath) }

// Await reports whether nothing is left to record. After poll's timeout it stops the units, so that the caller can call Record.
func Await(ctx context.Context, h *host.Host, poll retry.Poller) bool {
	poll.Interval *= 5 // only the status waits for this
	done, _ := poll.Until(ctx, func() (bool, error) { return !Pending(h), nil })
	if !done {
		_ = h.Run(ctx, "systemctl", "stop", "nodebake-baseline.path", "nodebake-baseline.service") // they may be masked
	}
	return done
}
