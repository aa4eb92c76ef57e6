package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

func imagesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images",
		Short: "List, promote or retire published images",
		Long: `List, promote or retire the images that nodebake has published. Other images are never shown or changed.

Images that succeed each other form a family, and the cloud's own "latest" points at one of them.`,
		Example: "  nodebake images list aws --region eu-west-1",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("say what to do with the images: list, promote or retire")
		},
	}
	cmd.AddCommand(
		withClouds(&cobra.Command{
			Use:     "list",
			Short:   "List the published images by family, the newest first",
			Example: "  nodebake images list gce --project fleet --usage",
		}, listOnCommand),
		withClouds(&cobra.Command{
			Use:   "promote",
			Short: "Make an image its family's latest, or roll back to an older one",
			Long: `Point the cloud's own "latest" at an image. To roll back, promote an older image.

Machines that are running do not change. New ones get the image if they are started from "latest".`,
			Example: "  nodebake images promote aws ami-0123456789abcdef0 --region eu-west-1",
		}, promoteOnCommand),
		withClouds(&cobra.Command{
			Use:   "retire",
			Short: "Deprecate or delete old images",
			Long: `Deprecate old images, or with --delete remove them with their snapshots and regional copies.

In each family, an image is retired if it is both beyond --keep and older than --older-than.
The promoted image is never retired, nor is one that a machine or a launch template uses.

The command prints its plan, and asks before it changes anything.`,
			Example: "  nodebake images retire aws --region eu-west-1 --keep 3 --older-than 90d --delete",
		}, retireOnCommand),
	)
	return cmd
}

func listOnCommand(cloud cloudCLI) *cobra.Command {
	var o publish.ListOptions
	var common cloudFlags
	cmd := &cobra.Command{
		Use:  cloud.Name(),
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run := func(ctx context.Context) (*publish.Listing, error) { return cloud.List(ctx, o) }
			return runOnCloud(cmd, &common, &o.Common, run, ui.Images)
		},
	}
	flags := cmd.Flags()
	common.registerRead(flags, &o.Common)
	flags.StringVar(&o.Family, "family", "", "list only this `FAMILY`")
	flags.BoolVar(&o.Usage, "usage", false, "also show what uses each image, and with whom it is shared")
	cloud.listFlags(cmd)
	return cmd
}

func promoteOnCommand(cloud cloudCLI) *cobra.Command {
	var o publish.Common
	var common cloudFlags
	cmd := &cobra.Command{
		Use:  cloud.Name() + " IMAGE-ID",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run := func(ctx context.Context) (*publish.Promotion, error) { return cloud.Promote(ctx, args[0], o) }
			return runOnCloud(cmd, &common, &o, run, ui.Promoted)
		},
	}
	common.registerChange(cmd.Flags(), &o)
	cloud.promoteFlags(cmd)
	return cmd
}

func retireOnCommand(cloud cloudCLI) *cobra.Command {
	var o publish.RetireOptions
	var common cloudFlags
	var age string
	var yes bool
	cmd := &cobra.Command{
		Use:  cloud.Name() + " --keep N --older-than AGE",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			given := cmd.Flags().Changed
			o.OlderThan = parseAge(age)
			switch {
			case !given("keep") && !given("older-than"):
				return usageErrorf("say which images are old, with --keep, --older-than or both")
			case given("older-than") && o.OlderThan <= 0:
				return usageErrorf("--older-than %s: give a time above 0 such as 12h, 90d or 2w, or leave the flag out", age)
			}
			o.Confirm = func(ctx context.Context, plan *publish.Retirement) error {
				return confirmRetirement(ctx, cmd, plan, yes)
			}
			run := func(ctx context.Context) (*publish.Retirement, error) { return cloud.Retire(ctx, o) }
			return runOnCloud(cmd, &common, &o.Common, run, ui.Retired)
		},
	}
	flags := cmd.Flags()
	common.registerChange(flags, &o.Common)
	flags.StringVar(&o.Family, "family", "", "retire only in this `FAMILY` (default: in each)")
	flags.IntVar(&o.Keep, "keep", 1, "keep the `N` newest images of each family; candidates do not displace the others")
	flags.StringVar(&age, "older-than", "", "keep the images that are younger than `AGE`, such as 12h, 90d or 2w")
	flags.BoolVar(&o.Delete, "delete", false, "delete the images instead of deprecating them")
	flags.BoolVar(&o.DeleteShared, "delete-shared", false,
		"with --delete, also delete images that are shared with other accounts, whose machines cannot be seen")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	cloud.retireFlags(cmd)
	return cmd
}

var errNotConfirmed = errors.New("nothing was changed; to go ahead without being asked, give --yes")

// confirmRetirement prints the plan where the question goes, so that standard output has only the result.
func confirmRetirement(ctx context.Context, cmd *cobra.Command, plan *publish.Retirement, yes bool) error {
	ui.RetirePlan(cmd.ErrOrStderr(), plan)
	if !yes && !ui.Ask(ctx, cmd.InOrStdin(), cmd.ErrOrStderr(), "Go ahead?") {
		return errNotConfirmed
	}
	return nil
}
