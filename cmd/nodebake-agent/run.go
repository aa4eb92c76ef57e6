package main

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"os"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/safeurl"
)

func runCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	opts := agent.Options{Console: stderr}
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	flags.StringVar(&opts.Config, "config", "", "read the node config from this `FILE` or URL, not from the platform")
	flags.StringVar(&opts.Platform, "platform", "", "use the platform `NAME`, whatever DMI says: aws, azure, gce or local")
	flags.StringVar(&opts.MetadataURL, "metadata-url", "", "ask `URL` in place of the cloud's metadata service or a cidata volume")
	flags.StringVar(&opts.Cache, "cache", "", "keep a downloaded bundle in `DIR`, and look for it there first")
	flags.IntVar(&opts.Retries, "retries", -1, "give up after trying a step `N` more times (default: never)")
	target := flags.String("target", agent.TargetDirect, "`direct` to provision, or cloud-init to change nothing and print the result, with its secrets, as a cloud-config")
	root := flags.String("root", "", "write the node's files into `DIR`; mount and start nothing")
	dryRun := flags.Bool("dry-run", false, "print the plan and change nothing")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}

	var err error
	if opts.Host, err = openHost(*root); err != nil {
		return err
	}
	log := withoutTime()
	switch {
	case *target == agent.TargetCloudInit && *dryRun:
		return fault.New(fault.Usage, "--dry-run prints no secrets, but --target cloud-init must").WithHint("leave one out: neither changes anything")
	case *target == agent.TargetCloudInit:
		opts.Target, opts.Output, stdout, log.Level = *target, stdout, stderr, slog.LevelWarn
	case *target != agent.TargetDirect:
		return fault.New(fault.Usage, "--target %s: there is no such target", *target).WithHint("use direct or cloud-init")
	case *dryRun:
		opts.Host.Plan, log.Level = stdout, slog.LevelWarn
	}
	opts.Log = safeurl.Logger(slog.New(slog.NewTextHandler(stdout, log)), args...)
	return agent.Run(ctx, opts)
}

// withoutTime leaves the time to the journal.
func withoutTime() *slog.HandlerOptions {
	return &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
}

// openHost returns this machine or, given a root, that folder and no way to the machine.
func openHost(root string) (*host.Host, error) {
	if root == "" {
		system, err := host.Machine()
		return &host.Host{Root: "/", System: system}, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fault.New(fault.Usage, "--root %s is not a folder", root)
	}
	return &host.Host{Root: root}, nil
}
