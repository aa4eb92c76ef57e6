package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

func terminateCommand() *cobra.Command {
	return withClouds(&cobra.Command{
		Use:   "terminate",
		Short: "Remove a machine that launch started",
		Long: `Remove a machine that "nodebake launch" started, with its boot disk and network interface.
Its data disk and its reserved address are kept. The node is neither drained nor removed from its cluster.

A machine that nodebake did not launch is an error. A machine that is already gone is not.`,
		Example: "  nodebake terminate aws trial --region eu-west-1",
	}, terminateOnCommand)
}

func terminateOnCommand(cloud cloudCLI) *cobra.Command {
	var o publish.Common
	var common cloudFlags
	cmd := &cobra.Command{
		Use:  cloud.Name() + " NAME",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run := func(ctx context.Context) (*publish.Termination, error) { return cloud.Terminate(ctx, args[0], o) }
			return runOnCloud(cmd, &common, &o, run, ui.Terminated)
		},
	}
	common.registerChange(cmd.Flags(), &o)
	cloud.terminateFlags(cmd)
	return cmd
}
