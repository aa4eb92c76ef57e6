package main

import (
	"context"
	"flag"
	"log/slog"
	"strings"

	"github.com/nodebake/nodebake/internal/agent"
)

var installCommand = command{
	name:    "install",
	summary: "Install a bundle on this Debian or Ubuntu machine",
	description: `Install a bundle's packages, files, scripts, images and units. It needs root and
a running systemd. To get the agent on a new machine, extract it from the bundle
with "tar -xf BUNDLE nodebake-agent".

The machine is not provisioned, so it can become an image first. The agent does
that on the next boot, or on "systemctl start nodebake-agent".

A download is retried and resumed, and follows HTTPS_PROXY. After a kill or a
failure, run the command again: it resumes, and does not repeat a script that
has succeeded. It does nothing if the machine already has this bundle.

The exit code is 176 if the bundle is unavailable or corrupt, 177 if the machine
is not fit for it, and 178 if apt, a script or the import of images fails.`,
	examples: []string{"nodebake-agent install --bundle worker.bundle.tar.zst"},
	setup: func(flags *flag.FlagSet) runFunc {
		var opts agent.Options
		var sources repeatedFlag
		flags.Var(&sources, "bundle",
			"install the bundle in this `FILE` or at this URL (required); repeat it for mirrors, which are tried in order")
		sha256 := flags.String("sha256", "", "require the bundle to have the digest `HEX`; a URL or a list of mirrors needs it")
		addCacheFlag(flags, &opts)

		return func(ctx context.Context, in invocation) error {
			if len(sources) == 0 {
				return usageError("install", "--bundle is required")
			}
			h, err := openHost("")
			if err != nil {
				return err
			}
			opts.Host, opts.Log = h, newLogger(in.stdout, slog.LevelInfo, in.args)
			return agent.Install(ctx, opts, sources, *sha256)
		}
	},
}

// repeatedFlag may be given more than once.
type repeatedFlag []string

func (r *repeatedFlag) String() string { return strings.Join(*r, " ") }

func (r *repeatedFlag) Set(value string) error {
	*r = append(*r, value)
	return nil
}
