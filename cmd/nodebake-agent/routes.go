package main

import (
	"context"
	"flag"
	"log/slog"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/safeurl"
)

var routesCommand = command{
	name:    "routes",
	summary: "Keep load balancers' addresses routed to this machine; a unit runs this",
	description: `Follow the addresses that the platform's load balancers forward to this machine,
and keep a local route for each, until interrupted. GCE needs this. On a platform
that forwards no addresses, the exit code is 162.

nodebake-routes.service runs this. To see the routes:

    ip route show table local proto 66`,
	examples: []string{"nodebake-agent routes --platform gce"},
	setup: func(flags *flag.FlagSet) runFunc {
		var opts agent.Options
		addPlatformFlags(flags, &opts)

		return func(ctx context.Context, in invocation) error {
			h, err := openHost("")
			if err != nil {
				return err
			}
			opts.Host, opts.Log = h, safeurl.Logger(slog.New(slog.NewTextHandler(in.stdout, nil)), in.args...)
			return agent.FollowRoutes(ctx, opts)
		}
	},
}
