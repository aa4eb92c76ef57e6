package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
)

func publishCommand() *cobra.Command {
	return cloudsCommand("publish", "Make a cloud's own kind of image from an image of any format",
		"  nodebake publish aws out/worker.raw --region eu-west-1",
		publishAWSCommand(),
		//
		publishAzureCommand(),
		//
		publishGCECommand(),
	)
}

// publishing gives one cloud's command its argument, the common flags, which fill in o, and its output.
func publishing(cmd *cobra.Command, o *publish.Options, run func(ctx context.Context, image string) (*publish.Result, error)) *cobra.Command {
	var flags cloudFlags
	flags.register(cmd, &o.Common)
	cmd.Flags().StringVar(&o.Name, "name", "", "the image's `NAME` in the cloud (default: from the recipe's name)")
	cmd.Flags().StringVar(&o.Version, "version", "", "the image's version, `X.Y.Z`")
	cmd.Flags().IntVar(&o.RootSizeGiB, "root-size", 0, "the size in `GiB` of the boot disk of a machine that names none (default: 20, or the image's if that is more)")
	allowSecretFlag(cmd, &o.AllowSecrets)
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := os.Stat(args[0]); err != nil {
			return usageErrorf("%v", err)
		}
		if cmd.Flags().Changed("root-size") && o.RootSizeGiB == 0 {
			return usageErrorf("--root-size must be more than 0")
		}
		d, err := flags.start(cmd, &o.Common)
		if err != nil {
			return err
		}
		result, err := run(cmd.Context(), args[0])
		d.close()
		switch {
		case result == nil:
		case flags.asJSON:
			return errors.Join(err, printJSON(cmd.OutOrStdout(), result))
		default:
			printPublished(cmd.OutOrStdout(), result, o.DryRun)
		}
		return err
	}
	return cmd
}

func printPublished(out io.Writer, r *publish.Result, dryRun bool) {
	switch {
	case r.Existed:
		fmt.Fprintf(out, "%s was published already, as %s\n", r.Name, r.ID)
	case !dryRun:
		fmt.Fprintf(out, "Published %s, uploading %s, as %s\n", r.Name, formatBytes(r.Uploaded), r.ID)
	}
	if dryRun {
		if r.Existed {
			printEnrolled(out, r)
		}
		printPlan(out, r.Plan)
		return
	}
	for _, region := range r.Regions {
		if region.ID == r.ID {
			fmt.Fprintf(out, "  in %s\n", region.Name)
		} else {
			fmt.Fprintf(out, "  in %s, as %s\n", region.Name, region.ID)
		}
	}
	fmt.Fprintf(out, "The root size is %d GiB\n", r.RootSizeGiB)
	fmt.Fprintf(out, "The disk's SHA-256 is %s\n", r.Digest)
	printEnrolled(out, r)
}

func printEnrolled(out io.Writer, r *publish.Result) {
	if r.Enrolled != nil {
		fmt.Fprintf(out, "Enrolled for Secure Boot: %s\n", r.Enrolled)
	}
}
