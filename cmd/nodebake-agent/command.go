package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log/slog"
	"os"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/host"
	"github.com/nodebake/nodebake/internal/safeurl"
)

// command is a subcommand. Its texts are the source of both --help and docs/reference/agent-cli.md.
type command struct {
	name, summary, description string
	examples                   []string
	// setup defines the flags, and returns the function to call once they are parsed.
	setup func(*flag.FlagSet) runFunc
}

type runFunc func(context.Context, invocation) error

// invocation is the arguments after a command's name, and where it prints.
type invocation struct {
	args           []string
	stdout, stderr io.Writer
}

func (c command) flags() (*flag.FlagSet, runFunc) {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags, c.setup(flags)
}

func (c command) execute(ctx context.Context, in invocation) error {
	flags, run := c.flags()
	err := flags.Parse(in.args)
	if errors.Is(err, flag.ErrHelp) {
		writeHelp(in.stdout, c)
		return nil
	}
	if err != nil {
		return usageError(c.name, "%w", err)
	}
	if flags.NArg() > 0 {
		return usageError(c.name, "unexpected argument %q", flags.Arg(0))
	}
	if name := emptyFlag(flags); name != "" {
		return fault.New(fault.Usage, "--%s is empty", name)
	}
	return run(ctx, in)
}

// emptyFlag returns the name of a flag that was given an empty value, or "". Such a value is
// an error, so that an unset shell variable cannot turn a run on a directory into one on this machine.
func emptyFlag(flags *flag.FlagSet) (name string) {
	flags.Visit(func(f *flag.Flag) {
		if f.Value.String() == "" {
			name = f.Name
		}
	})
	return name
}

func usageError(command, format string, args ...any) error {
	return fault.New(fault.Usage, format, args...).WithHint(`see "nodebake-agent ` + command + ` --help"`)
}

// openHost returns this machine or, given a root, that directory with no access to the machine.
func openHost(root string) (*host.Host, error) {
	if root == "" {
		system, err := host.Machine()
		return &host.Host{Root: "/", System: system}, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fault.New(fault.Usage, "--root %s is not a directory", root)
	}
	return &host.Host{Root: root}, nil
}

// newLogger leaves out the time, which the journal adds, and the secrets of any URL among args.
func newLogger(w io.Writer, level slog.Level, args []string) *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return safeurl.Logger(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: withoutTime})), args...)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
