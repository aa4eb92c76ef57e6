package main

import (
	"context"
	"flag"

	"github.com/nodebake/nodebake/internal/agent/cleanup"
)

var cleanupCommand = command{
	name:    "cleanup",
	summary: "Remove what this node does not need; a unit runs this",
	description: `Remove what provisioning found unneeded: the other Kubernetes versions and their
images, the control plane's images on a worker, and the features that are off.

nodebake-cleanup.service runs this once the node has joined, and again after a
reboot until it is done.`,
	examples: []string{"nodebake-agent cleanup --dry-run"},
	setup: func(flags *flag.FlagSet) runFunc {
		dryRun := flags.Bool("dry-run", false, "print what is left to remove and change nothing")

		return func(ctx context.Context, in invocation) error {
			h, err := openHost("")
			if err != nil {
				return err
			}
			if *dryRun {
				h.Plan = in.stdout
			}
			return cleanup.Run(ctx, h)
		}
	},
}
