package main

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

// errDiffer ends "diff --exit-code" with status 1 and no message.
var errDiffer = errors.New("they differ")

func diffCommand() *cobra.Command {
	var style diffStyle
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show what changed between two images, bundles, manifests or locks",
		Long: `Show what was added, removed, upgraded, downgraded or rebuilt from A to B.

Each is a disk image in any format, a bundle, a manifest or a lock. Two disks,
or two bundles, are also compared file by file. Without --exit-code, differences
do not change the exit status.`,
		Example: "  nodebake diff old/worker.raw out/worker.raw --files\n" +
			"  nodebake diff old/worker.manifest.json out/worker.raw --markdown > notes.md\n" +
			"  git show HEAD:nodebake.lock | nodebake diff /dev/stdin nodebake.lock --exit-code",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := style.check(); err != nil {
				return err
			}
			same, err := printDiff(cmd, args, style)
			switch {
			case exitCode && err != nil: // status 1 means that they differ
				return usageErrorf("%v", err)
			case exitCode && !same:
				return errDiffer
			}
			return err
		},
	}
	style.register(cmd)
	cmd.Flags().BoolVar(&style.files, "files", false, "list the files that differ, instead of counting them")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if they differ, and with 2 if they cannot be compared")
	return cmd
}

func printDiff(cmd *cobra.Command, paths []string, style diffStyle) (same bool, err error) {
	d, err := builder.Diff(cmd.Context(), paths[0], paths[1])
	if err != nil {
		return false, inputError(err, paths)
	}
	return d.Same, style.print(cmd.OutOrStdout(), d)
}

// diffStyle is how diff and lock print differences.
type diffStyle struct{ json, markdown, files bool }

func (s *diffStyle) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.json, "json", false, "print the differences as JSON")
	cmd.Flags().BoolVar(&s.markdown, "markdown", false, "print the differences as release notes in Markdown")
}

func (s diffStyle) check() error {
	if s.json && s.markdown {
		return usageErrorf("choose one of --json and --markdown")
	}
	return nil
}

func (s diffStyle) print(out io.Writer, d *builder.Differences) error {
	if s.json {
		return ui.JSON(out, d)
	}
	render := ui.Diff
	if s.markdown {
		render = ui.DiffMarkdown
	}
	_, err := io.WriteString(out, render(d, s.files))
	return err
}
