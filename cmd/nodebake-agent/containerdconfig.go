package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/containerd"
)

func containerdConfigCommand(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("containerd-config", flag.ContinueOnError)
	check := flags.Bool("check", false, "report a mistake in the files and change nothing")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}
	h, err := openHost("")
	if err != nil {
		return err
	}
	if *check {
		return containerdFault(containerd.Check(ctx, h, h.System.Run))
	}
	sources, err := containerd.Apply(ctx, h, h.System.Run)
	if err != nil {
		return containerdFault(err)
	}
	fmt.Fprintln(stdout, "merged", strings.Join(sources, ", "))
	return nil
}

func containerdFault(err error) error {
	if _, ok := errors.AsType[*containerd.Error](err); ok {
		return fault.New(fault.BadConfig, "%w", err).WithHint("correct or remove that file; containerd does not start until then")
	}
	return err
}
