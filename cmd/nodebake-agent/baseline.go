package main

import (
	"context"
	"flag"

	"github.com/nodebake/nodebake/internal/agent/drift"
)

var baselineCommand = command{
	name:    "baseline",
	summary: "Record what provisioning has changed; a unit runs this",
	description: `Record how the node's files now differ from its image, so that "check" does not
report that as drift.

nodebake-baseline.service runs this at the end of provisioning. At any other time
it does nothing.`,
	examples: []string{"nodebake-agent baseline"},
	setup: func(*flag.FlagSet) runFunc {
		return func(ctx context.Context, _ invocation) error {
			h, err := openHost("")
			if err != nil || !drift.Pending(h) {
				return err
			}
			// A unit that is stopped has not failed. The baseline stays pending, and the agent records it.
			if err := drift.Record(ctx, h); ctx.Err() == nil {
				return err
			}
			return nil
		}
	},
}
