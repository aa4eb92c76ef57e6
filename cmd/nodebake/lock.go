package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
)

// everything is the value of an --update that has none.
const everything = "all"

func lockCommand() *cobra.Command {
	var flags commonFlags
	var update []string
	var style diffStyle
	cmd := &cobra.Command{
		Use:   "lock [RECIPE] [--update [NAME]...]",
		Short: "Pin every remote input of a recipe",
		Long: `Pin every package, download and container image of a recipe to a SHA-256.

Pins that still answer the recipe are kept. --update renews them all, or those
named: a package, an image, a download, or one of base, mounter, containerd, runc,
cni, kubernetes, images and files. A package moves with what it needs, and no other
does. What changes in the lock is printed as by "nodebake diff".`,
		Example: "  nodebake lock\n  nodebake lock --update\n  nodebake lock gpu.yaml --update base\n  nodebake lock --update sudo\n  nodebake lock --update --markdown > notes.md",
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := style.check(); err != nil {
				return err
			}
			path := defaultRecipe
			if len(args) > 0 && (len(update) == 0 || looksLikeRecipe(args[0])) {
				path, args = args[0], args[1:]
			}
			if len(args) > 0 && len(update) == 0 {
				return usageErrorf("lock takes one recipe; to renew %s, put --update before it", args[0])
			}
			names := slices.DeleteFunc(append(slices.Clone(update), args...), func(name string) bool { return name == everything })
			recipe, err := flags.load(cmd, path)
			if err != nil {
				return err
			}
			_, noLock := os.Stat(flags.LockFile)
			var differences *builder.Differences
			d := flags.watch(cmd)
			lock, changed, err := builder.Lock(cmd.Context(), recipe, builder.LockOptions{
				Options: flags.Options, UpdateAll: len(update) > 0 && len(names) == 0, Update: names,
				Compared: func(found *builder.Differences) { differences = found },
			})
			d.close()
			if err != nil {
				return err
			}
			out, forProgram := cmd.OutOrStdout(), style.json || style.markdown
			if forProgram || changed && noLock == nil {
				if err := style.print(out, differences); err != nil {
					return err
				}
			}
			if forProgram {
				out = cmd.ErrOrStderr()
			}
			outcome := flags.LockFile + " is up to date"
			if changed {
				outcome = "Wrote " + flags.LockFile
			}
			fmt.Fprintf(out, "%s: %d packages, %d downloads, %d images.\n",
				outcome, len(lock.Base.Packages)+len(lock.Mounter.Packages), len(lock.Downloads), len(lock.Images))
			return nil
		},
	}
	flags.register(cmd)
	style.register(cmd)
	cmd.Flags().StringSliceVar(&update, "update", nil, "renew every pin, or those of `NAME`")
	cmd.Flags().Lookup("update").NoOptDefVal = everything
	return cmd
}

// looksLikeRecipe tells RECIPE from NAME, since "--update NAME" leaves NAME among the arguments.
// A NAME may be a path in the image, such as /etc/app.yaml, but then it is absolute and seldom exists here.
func looksLikeRecipe(arg string) bool {
	if info, err := os.Stat(arg); err == nil {
		return info.Mode().IsRegular()
	}
	return !filepath.IsAbs(arg) && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(arg)))
}
