package main

import (
	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
	"github.com/nodebake/nodebake/manifests"
)

func cacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cache",
		Short:   "Show or prune the cache of downloads and layers",
		Example: "  nodebake cache info\n  nodebake cache prune --max-size 20G",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("say what to do with the cache: info or prune")
		},
	}
	cmd.AddCommand(cacheInfoCommand(), cachePruneCommand())
	return cmd
}

func cacheInfoCommand() *cobra.Command {
	var dir string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "info",
		Short:   "Show where the cache is, and what takes space in it",
		Example: "  nodebake cache info\n  nodebake cache info --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info, err := builder.CacheInfo(dir)
			if err != nil {
				return err
			}
			return ui.CacheInfo(cmd.OutOrStdout(), info, asJSON)
		},
	}
	registerCache(cmd, &dir)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the sizes as JSON")
	return cmd
}

func cachePruneCommand() *cobra.Command {
	var o builder.PruneOptions
	var age, size string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Remove the least recently used cache entries",
		Long: `Remove cache entries. By default these are the entries that no build has used for
30 days. --older-than and --max-size can be combined. The temporary files of killed
builds are always removed.

Pruning is safe while builds run. It does not wait for them, and keeps the entries
that they use, even if the cache then stays above --max-size.`,
		Example: `  nodebake cache prune
  nodebake cache prune --older-than 7d --max-size 20G --dry-run
  nodebake cache prune --all`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			given := cmd.Flags().Changed
			o.OlderThan = parseAge(age)
			o.MaxSize = manifests.Disk{Size: size}.Bytes()
			if given("older-than") && o.OlderThan <= 0 {
				return usageErrorf("--older-than %s: give a time above 0 such as 90m, 12h, 30d or 2w, or use --all", age)
			}
			if given("max-size") && o.MaxSize == 0 {
				return usageErrorf("--max-size %s: give a whole number of MiB above 0 such as 500M, 20G or 20GiB "+
					"(all units are binary), or use --all", size)
			}
			if o.All && (given("older-than") || given("max-size")) {
				return usageErrorf("--all takes no --older-than or --max-size")
			}
			r, err := builder.PruneCache(cmd.Context(), o)
			if err != nil {
				return err
			}
			return ui.Prune(cmd.OutOrStdout(), r, o.DryRun, asJSON)
		},
	}
	registerCache(cmd, &o.Cache)
	cmd.Flags().StringVar(&age, "older-than", "", "remove entries that were last used more than `AGE` ago, such as 12h, 30d or 2w")
	cmd.Flags().StringVar(&size, "max-size", "", "remove the least recently used entries until the rest fit in `SIZE`, such as 20G")
	cmd.Flags().BoolVar(&o.All, "all", false, "remove every entry that no running build uses")
	cmd.Flags().BoolVar(&o.DryRun, "dry-run", false, "only print what would be removed")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the sizes as JSON")
	return cmd
}
