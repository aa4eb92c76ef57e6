package main

import (
	"context"
	"flag"
	"io"
	"log/slog"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/safeurl"
)

func routesCommand(ctx context.Context, args []string, stdout io.Writer) (err error) {
	opts := agent.Options{Log: safeurl.Logger(slog.New(slog.NewTextHandler(stdout, nil)), args...)}
	flags := flag.NewFlagSet("routes", flag.ContinueOnError)
	flags.StringVar(&opts.Platform, "platform", "", "use the platform `NAME`, whatever DMI says")
	flags.StringVar(&opts.MetadataURL, "metadata-url", "", "ask `URL` in place of the cloud's metadata service")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}
	if opts.Host, err = openHost(""); err != nil {
		return err
	}
	return agent.FollowRoutes(ctx, opts)
}
