package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/spec/containerd"
)

var containerdConfigCommand = command{
	name:    "containerd-config",
	summary: "Merge containerd's configuration files; its unit runs this",
	description: `Merge the image's settings, ` + containerd.ConfigPath + ` and the files in
` + containerd.DropInDir + ` into ` + containerd.MergedPath + `, which
containerd runs with. containerd's unit runs this before each start.

If a file is not valid, the error names it and the exit code is 160.`,
	examples: []string{"nodebake-agent containerd-config --check"},
	setup: func(flags *flag.FlagSet) runFunc {
		check := flags.Bool("check", false, "validate the files and write nothing")

		return func(ctx context.Context, in invocation) error {
			h, err := openHost("")
			if err != nil {
				return err
			}
			if *check {
				return explainContainerdError(containerd.Check(ctx, h, h.System.Run))
			}
			sources, err := containerd.Apply(ctx, h, h.System.Run)
			if err != nil {
				return explainContainerdError(err)
			}
			fmt.Fprintln(in.stdout, "merged", strings.Join(sources, ", "))
			return nil
		}
	},
}

func explainContainerdError(err error) error {
	if _, ok := errors.AsType[*containerd.Error](err); ok {
		return fault.New(fault.BadConfig, "%w", err).WithHint("correct or remove that file; containerd does not start until then")
	}
	return err
}
