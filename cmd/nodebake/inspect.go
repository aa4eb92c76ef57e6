package main

import (
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

func inspectCommand() *cobra.Command {
	var asJSON, packages bool
	cmd := &cobra.Command{
		Use:   "inspect IMAGE",
		Short: "Show what an image holds, and where its space goes",
		Long: `Show the versions, cached images, features and partitions of an image, and where
its space goes, without root and without mounting it.

IMAGE is a disk in any format, a bundle or a manifest.`,
		Example: `  nodebake inspect out/worker.raw
  nodebake inspect out/worker.raw --packages
  nodebake inspect out/worker.manifest.json --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			in, err := builder.Inspect(cmd.Context(), args[0])
			if err != nil {
				return inputError(err, args)
			}
			out := cmd.OutOrStdout()
			if asJSON {
				return ui.JSON(out, in)
			}
			return ui.Inspection(out, in, packages)
		},
	}
	cmd.Flags().BoolVar(&packages, "packages", false, "also list every package")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print everything as JSON")
	return cmd
}

// inputError makes an error about the files in paths safe to print. A missing file is a usage error.
func inputError(err error, paths []string) error {
	for _, path := range paths {
		if _, missing := os.Stat(path); errors.Is(missing, fs.ErrNotExist) {
			return usageErrorf("%v", ui.EscapeError(missing))
		}
	}
	if option, _ := builder.OptionOf(err); option != "" { // advice on an option has lines of its own
		return ui.EscapeLines(err)
	}
	return ui.EscapeError(err)
}
