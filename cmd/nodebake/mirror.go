package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

func mirrorCommand() *cobra.Command {
	var flags recipeFlags
	var o builder.MirrorOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "mirror DIR [RECIPE]",
		Short: "Copy everything that a recipe needs, so that it builds with no network",
		Long: `Copy every package, download and container image that a recipe's lock pins into
DIR. The recipe is locked first if necessary. With the recipe, its lock and that
directory, "nodebake build --offline --mirror DIR" gives the same image with no network.

Several recipes can share DIR. A second run copies only the files that are missing
or corrupt, and removes nothing.

Each run also brings the security advisories for "nodebake scan" up to date.

--json prints dir, files, size, copied, copiedSize, mended (the number of corrupt
files that were replaced), lock, lockChanged and advisories.`,
		Example: "  nodebake mirror /srv/mirror\n  nodebake mirror /srv/mirror gpu.yaml --locked",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if looksLikeRecipe(dir) {
				return usageErrorf("%s is not a directory; name the mirror's directory first, and then the recipe", dir)
			}
			if o.NoAdvisories && len(o.Advisories) > 0 {
				return usageErrorf("choose one of --advisories and --no-advisories")
			}
			recipe, err := flags.load(cmd, append(args[1:], defaultRecipe)[0])
			if err != nil {
				return err
			}
			progress := flags.showProgress(cmd)
			o.Options = flags.Options
			r, err := builder.Mirror(cmd.Context(), dir, recipe, o)
			progress.Close()
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if asJSON {
				return ui.JSON(out, mirrorReport{
					dir, r.Files, r.Size, r.Copied, r.CopiedSize, r.Mended, flags.LockFile, r.LockChanged, r.Advisories,
				})
			}
			if r.LockChanged {
				fmt.Fprintf(out, "Wrote %s; keep it with the recipe.\n", flags.LockFile)
			}
			fmt.Fprintf(out, "%s has the %d files (%s) that %s needs. Copied %d (%s), of which %d were corrupt.\n",
				dir, r.Files, ui.Bytes(r.Size), flags.LockFile, r.Copied, ui.Bytes(r.CopiedSize), r.Mended)
			fmt.Fprint(out, ui.Advisories(r.Advisories))
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&o.Locked, "locked", false, "fail if the lock is missing or stale, and never write it")
	cmd.Flags().StringArrayVar(&o.Advisories, "advisories", nil,
		"copy the advisories at this `URL`, or OSV's public dumps with \"default\", or else fail (repeatable; default: those dumps, if they can be had)")
	cmd.Flags().BoolVar(&o.NoAdvisories, "no-advisories", false, "copy no advisories")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the summary as JSON")
	return cmd
}

// mirrorReport is what --json prints.
type mirrorReport struct {
	Dir         string `json:"dir"`
	Files       int    `json:"files"`
	Size        int64  `json:"size"`
	Copied      int    `json:"copied"`
	CopiedSize  int64  `json:"copiedSize"`
	Mended      int    `json:"mended"`
	Lock        string `json:"lock"`
	LockChanged bool   `json:"lockChanged"`

	Advisories []builder.AdvisoryData `json:"advisories,omitempty"`
}
