package main

import (
	"context"
	"flag"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/platform"
)

var runCommand = command{
	name:    "run",
	summary: "Provision this machine or, once that is done, restore what a reboot loses",
	description: `Read the node config, configure the machine and wait until the node has joined.
nodebake-agent.service runs this on every boot. Only one run can be active, so
stop the service before running it by hand.

The config comes from --config, or else from the platform, which is detected
from DMI. Without a config the machine gets a host name, kubelet stays idle, the
status is "unconfigured" and the exit code is 0.

--config takes a file, or an http, https, s3 or gs URL. The last two, and the URL
of a private Azure blob, are read with the instance's identity. A URL may end in
#sha256=HEX, which the content must match.

Outside a cloud the platform is local, and the config comes from QEMU's fw_cfg
or a cidata volume. With --metadata-url, user-data and meta-data are fetched from
under that URL, without a proxy, instead of from a volume.

Once /var/lib/nodebake/provision.complete exists, a run only restores what a
reboot loses, and ignores --config and changed user data. Remove that file to
provision again.

A step with a retryable error is retried forever, unless --retries sets a limit.

With --dry-run, no module is loaded and no address is waited for. With --root,
nothing is mounted or started, provision.complete is not written, and kubelet
gets a node IP only from node.ip. A cloud platform then needs --metadata-url.`,
	examples: []string{
		"nodebake-agent run --config node.yaml --dry-run",
		"nodebake-agent run --platform local --config node.yaml --retries 3",
		"nodebake-agent run --config s3://acme-nodes/prod/worker.yaml",
		"nodebake-agent run --config node.yaml --target cloud-init >user-data",
	},
	setup: func(flags *flag.FlagSet) runFunc {
		var opts agent.Options
		flags.StringVar(&opts.Config, "config", "", "read the node config from this `FILE` or URL, not from the platform")
		addPlatformFlags(flags, &opts)
		addCacheFlag(flags, &opts)
		flags.IntVar(&opts.Retries, "retries", -1, "give up after retrying a step `N` times (default: never)")
		target := flags.String("target", agent.TargetDirect, "the `TARGET`: direct to provision (the default), "+
			"or cloud-init to change nothing and print the result, with its secrets, as a cloud-config")
		root := flags.String("root", "", "write the node's files into `DIR`; mount and start nothing")
		dryRun := flags.Bool("dry-run", false, "print each change and make none")

		return func(ctx context.Context, in invocation) error {
			h, err := openHost(*root)
			if err != nil {
				return err
			}
			opts.Host, opts.Console, opts.Log = h, in.stderr, newLogger(in.stdout, slog.LevelInfo, in.args)
			switch {
			case *target == agent.TargetCloudInit && *dryRun:
				return fault.New(fault.Usage, "--dry-run prints no secrets, but --target cloud-init must").
					WithHint("leave one out: neither changes anything")
			case *target == agent.TargetCloudInit:
				opts.Target, opts.Output, opts.Log = *target, in.stdout, newLogger(in.stderr, slog.LevelWarn, in.args)
			case *target != agent.TargetDirect:
				return fault.New(fault.Usage, "--target %s: there is no such target", *target).WithHint("use direct or cloud-init")
			case *dryRun:
				h.Plan, opts.Log = in.stdout, newLogger(in.stdout, slog.LevelWarn, in.args)
			}
			// A run seldom needs the 16 MB at which this starts the first collection.
			debug.SetGCPercent(400)
			return agent.Run(ctx, opts)
		}
	},
}

func addPlatformFlags(flags *flag.FlagSet, opts *agent.Options) {
	flags.StringVar(&opts.Platform, "platform", "", "use the platform `NAME` instead of detecting it: "+strings.Join(platform.Names(), ", "))
	flags.StringVar(&opts.MetadataURL, "metadata-url", "", "use `URL` instead of the platform's metadata service")
}

func addCacheFlag(flags *flag.FlagSet, opts *agent.Options) {
	flags.StringVar(&opts.Cache, "cache", "",
		"keep a downloaded bundle in `DIR`, and look there first (default: remove it after the install)")
}
