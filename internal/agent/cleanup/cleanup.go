// Package cleanup removes the parts of the image that a node turns out not to need. The agent
// plans that, and a unit carries it out at idle priority, again on each boot until it is done.
package cleanup

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/nodebake/nodebake/internal/agent/drift"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/retry"
	"github.com/nodebake/nodebake/internal/spec/paths"
)

const (
	// planFile exists from when the clean-up is planned until it is done.
	planFile = paths.StateDir + "/cleanup.json"
	// startedFile stays, so that the clean-up is planned only once.
	startedFile = paths.StateDir + "/cleanup.started"
)

// Started reports whether the clean-up has ever been planned on this node.
func Started(h *host.Host) bool { return h.Exists(startedFile) }

// Pending reports whether the clean-up has work left.
func Pending(h *host.Host) bool { return h.Exists(planFile) }

// Start plans the clean-up and starts its unit, unless that was done before or there is nothing to remove.
func Start(ctx context.Context, h *host.Host, log *slog.Logger, usage Usage) error {
	if Started(h) {
		return nil
	}
	p := newPlan(h, usage)
	if len(p.Paths)+len(p.Packages)+len(p.Masks)+len(p.Images) == 0 {
		return nil
	}
	if err := h.WriteJSON(planFile, p, 0o644); err != nil {
		return err
	}
	// The node works without it, so a failure here does not fail provisioning.
	if err := h.Run(ctx, "systemctl", "start", "--no-block", "nodebake-cleanup.service"); err != nil {
		log.Warn("the clean-up did not start; it will on the next boot", "error", err)
	}
	return h.WriteFile(startedFile, nil, 0o644)
}

// Run carries out the plan, if there is one. It can be interrupted and run again.
func Run(ctx context.Context, h *host.Host) error {
	if !Pending(h) {
		return nil
	}
	var p plan
	if err := json.Unmarshal([]byte(h.Text(planFile)), &p); err != nil {
		return fmt.Errorf("read %s: %w", planFile, err)
	}
	// A baseline that is being recorded would miss what follows, and could replace the one that has it.
	if _, err := retry.Poll(ctx, retry.Every(time.Second), baselineTimeout, func() (bool, error) { return !drift.Pending(h), nil }); err != nil {
		return err
	}
	if err := h.RemoveEach(p.Paths...); err != nil {
		return err
	}
	for _, name := range p.Masks {
		if err := h.Symlink("/dev/null", name); err != nil {
			return err
		}
	}
	if len(p.Images) > 0 {
		if err := h.Run(ctx, append([]string{"ctr", "--namespace", "k8s.io", "images", "delete"}, p.Images...)...); err != nil {
			return err
		}
	}
	if len(p.Packages) > 0 {
		// dpkg refuses to remove one that is needed by now, such as by a package that a hook installed.
		if err := h.Run(ctx, append([]string{"dpkg", "--purge"}, p.Packages...)...); err != nil {
			return err
		}
	}
	// The clean-up is the last part of provisioning, so its changes are not drift.
	if !h.DryRun() {
		if err := drift.Record(ctx, h); err != nil {
			return fmt.Errorf("record what provisioning has changed: %w", err)
		}
	}
	return h.RemoveAll(planFile)
}

// baselineTimeout is far longer than the agent waits before it records the baseline itself.
const baselineTimeout = 5 * time.Minute
