package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

func diffCommand() *cobra.Command {
	var style diffStyle
	var flags advisoryFlags
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "diff A B",
		Short: "Show what changed between two images, bundles, manifests or locks",
		Long: `Show what was added, removed, upgraded, downgraded or rebuilt from A to B.

Each is a disk image in any format, a bundle, a manifest or a lock. Two disks,
or two bundles, are also compared file by file. Without --exit-code, differences
do not change the exit status.

--advisories also lists the security advisories that B fixes, those that are new in it,
and those that are still open. See "nodebake scan".`,
		Example: "  nodebake diff old/worker.raw out/worker.raw --files\n" +
			"  nodebake diff old/worker.manifest.json out/worker.raw --markdown > notes.md\n" +
			"  nodebake diff old.lock nodebake.lock --advisories default\n" +
			"  git show HEAD:nodebake.lock | nodebake diff /dev/stdin nodebake.lock --exit-code",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := style.check(); err != nil {
				return err
			}
			style.Kernel = flags.all
			d, err := compare(cmd, args[0], args[1], &flags)
			if err != nil {
				err = inputError(err, args)
			} else {
				err = style.print(cmd.OutOrStdout(), d)
			}
			switch {
			case exitCode && err != nil:
				return troubleError{err}
			case exitCode && !d.Same:
				return errFound
			}
			return err
		},
	}
	style.register(cmd)
	flags.register(cmd, "compare the advisories too, with OSV records in a `DIR|ZIP|URL`, or \"default\" for OSV's public dumps (repeatable)")
	cmd.Flags().BoolVar(&style.Files, "files", false, "list the files that differ, instead of counting them")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if they differ, and with 2 if they cannot be compared")
	return cmd
}

func compare(cmd *cobra.Command, from, to string, flags *advisoryFlags) (*builder.Differences, error) {
	if len(flags.advisories) == 0 {
		return builder.Diff(cmd.Context(), from, to)
	}
	o, progress, err := flags.start(cmd)
	if err != nil {
		return nil, err
	}
	defer progress.Close()
	return builder.DiffAdvisories(cmd.Context(), from, to, o)
}

// diffStyle is how diff and lock print differences.
type diffStyle struct {
	ui.DiffDetail
	json, markdown bool
}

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
	_, err := io.WriteString(out, render(d, s.DiffDetail))
	return err
}
