package main

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"strings"

	"github.com/nodebake/nodebake/internal/agent"
	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// repeated is a flag that may be given more than once.
type repeated []string

func (r *repeated) String() string { return strings.Join(*r, " ") }

func (r *repeated) Set(value string) error {
	*r = append(*r, value)
	return nil
}

func installCommand(ctx context.Context, args []string, stdout io.Writer) (err error) {
	var opts agent.Options
	var sources repeated
	flags := flag.NewFlagSet("install", flag.ContinueOnError)
	flags.Var(&sources, "bundle", "install the bundle in this `FILE` or at this URL; repeat it for mirrors, which are tried in order")
	sha256 := flags.String("sha256", "", "require the bundle to have the digest `HEX`; a URL needs it")
	flags.StringVar(&opts.Cache, "cache", "", "keep a downloaded bundle in `DIR`, and look for it there first")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}
	if len(sources) == 0 {
		return fault.New(fault.Usage, "--bundle is required").WithHint("see \"nodebake-agent install --help\"")
	}
	if opts.Host, err = openHost(""); err != nil {
		return err
	}
	opts.Log = safeurl.Logger(slog.New(slog.NewTextHandler(stdout, withoutTime())), args...)
	return agent.Install(ctx, opts, sources, *sha256)
}
