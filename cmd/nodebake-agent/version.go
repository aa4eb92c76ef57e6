package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/nodebake/nodebake/internal/version"
)

var versionCommand = command{
	name:        "version",
	summary:     "Print the agent's release",
	description: `Print the agent's release. "nodebake-agent --version" does the same.`,
	examples:    []string{"nodebake-agent version"},
	setup: func(*flag.FlagSet) runFunc {
		return func(_ context.Context, in invocation) error {
			_, err := fmt.Fprintln(in.stdout, "nodebake-agent", version.Release())
			return err
		}
	},
}
