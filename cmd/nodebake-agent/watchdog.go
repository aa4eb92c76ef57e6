package main

import (
	"context"
	"flag"
	"log/slog"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/watchdog"
)

var watchdogCommand = command{
	name:    "watchdog",
	summary: "Restart containerd or kubelet when it hangs; a unit runs this",
	description: `Probe containerd and kubelet until interrupted, and restart one that is active
and fails six probes in a row. Containers keep running. A daemon that does not
listen is left alone, since it is stopped, not configured or still starting.

nodebake-watchdog.service runs this.`,
	examples: []string{"nodebake-agent watchdog --patience 2m"},
	setup: func(flags *flag.FlagSet) runFunc {
		timeout := flags.Duration("patience", time.Minute, "restart a daemon that has not responded for this `TIME`, at least 6s (default: 1m)")

		return func(ctx context.Context, in invocation) error {
			if *timeout < watchdog.MinTimeout {
				return fault.New(fault.Usage, "--patience must be at least %s", watchdog.MinTimeout)
			}
			h, err := openHost("")
			if err != nil {
				return err
			}
			watchdog.Run(ctx, h, slog.New(slog.NewTextHandler(in.stdout, nil)), *timeout)
			return nil
		}
	},
}
