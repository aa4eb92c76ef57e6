// Package watchdog restarts containerd and kubelet when they hang. systemd
// restarts them when they exit, so a daemon that does not listen is left alone:
// it is stopped, not configured or still starting.
package watchdog

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nodebake/nodebake/internal/agent/host"
)

// maxFailures is how many consecutive probes one invocation of a daemon must fail to be restarted.
const maxFailures = 6

// MinTimeout is the shortest timeout for Run. It gives each probe a second.
const MinTimeout = maxFailures * time.Second

// Run watches until ctx ends. It restarts a daemon that has not responded for timeout.
func Run(ctx context.Context, h *host.Host, log *slog.Logger, timeout time.Duration) {
	var group sync.WaitGroup
	for _, d := range []*daemon{{unit: "containerd.service", probe: probeContainerd}, {unit: "kubelet.service", probe: probeKubelet}} {
		group.Go(func() { d.watch(ctx, h, log, timeout/maxFailures) })
	}
	group.Wait()
}

type daemon struct {
	unit  string
	probe func(context.Context, *host.Host) error
	// invocation is systemd's description of the unit's current run, and failures counts for that run.
	invocation string
	failures   int
}

func (d *daemon) watch(ctx context.Context, h *host.Host, log *slog.Logger, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			d.check(ctx, h, log, interval)
		}
	}
}

// check starts no process while the daemon is healthy or absent.
func (d *daemon) check(ctx context.Context, h *host.Host, log *slog.Logger, timeout time.Duration) {
	probeCtx, cancel := context.WithTimeout(ctx, timeout)
	probeErr := d.probe(probeCtx, h)
	cancel()
	if probeErr == nil || errors.Is(probeErr, syscall.ECONNREFUSED) || errors.Is(probeErr, syscall.ENOENT) {
		d.failures = 0
		return
	}
	invocation, err := h.System.Run(ctx, "systemctl", "show", "--property=ActiveState,InvocationID", d.unit)
	if err != nil || !strings.Contains(invocation, "ActiveState=active\n") {
		d.failures = 0
		return
	}
	if invocation != d.invocation {
		d.invocation, d.failures = invocation, 0
	}
	d.failures++
	if d.failures < maxFailures {
		return
	}
	d.failures = 0
	log.Warn("restarting a daemon that hangs", "unit", d.unit, "problem", probeErr)
	if err := h.Run(ctx, "systemctl", "try-restart", d.unit); err != nil {
		log.Error("the restart failed", "unit", d.unit, "error", err)
	}
}
