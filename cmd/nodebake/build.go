package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
	"github.com/nodebake/nodebake/manifests"
)

func buildCommand() *cobra.Command {
	var flags recipeFlags
	var o builder.BuildOptions
	var formats []string
	var asJSON, twice bool
	cmd := &cobra.Command{
		Use:   "build [RECIPE]",
		Short: "Build a recipe's image, locking it first if necessary",
		Long: `Build the image that a recipe describes. RECIPE defaults to nodebake.yaml.

The build writes out/NAME.raw, its manifest and its SPDX SBOM. If the lock is
missing or stale, it is updated first, as by "nodebake lock". In CI use --locked,
which fails instead.

--provenance-key takes an ECDSA, Ed25519 or RSA key as PEM, or the key from
"cosign generate-key-pair" with its password in $COSIGN_PASSWORD.

--json prints name, seconds, diskSize, diskUsed, lock, lockChanged, files (format,
path, size, seconds, unchanged) and layers (name, size, seconds, cached).`,
		Example: `  nodebake build
  nodebake build gpu.yaml --locked -o images --format vhd,gce
  nodebake build --cyclonedx --provenance --checksums
  nodebake build --provenance-key cosign.key`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			start := time.Now()
			if err := rejectEmptyKey(cmd); err != nil {
				return err
			}
			recipe, err := flags.load(cmd, append(args, defaultRecipe)[0])
			if err != nil {
				return err
			}
			if err := setFormats(recipe, formats); err != nil {
				return err
			}
			progress := flags.showProgress(cmd)
			o.Options, o.ProvenancePassword = flags.Options, os.Getenv("COSIGN_PASSWORD")
			build := builder.Build
			if twice {
				build = builder.CheckReproducible
			}
			result, err := build(cmd.Context(), recipe, o)
			progress.Close()
			if err != nil {
				return err
			}
			if twice {
				fmt.Fprintln(cmd.ErrOrStderr(), "Two builds, with no layer cached, gave the same bytes.")
			}
			if asJSON {
				return ui.BuildJSON(cmd.OutOrStdout(), result, flags.LockFile, time.Since(start))
			}
			return ui.Build(cmd.OutOrStdout(), result, flags.LockFile, time.Since(start))
		},
	}
	flags.register(cmd)
	registerAgent(cmd, &o.Agent)
	f := cmd.Flags()
	f.StringVarP(&o.Output, "output", "o", "out", "the `DIR` for the image, its manifest and its SBOM")
	f.StringSliceVar(&formats, "format", nil, "the `FORMATS` to write instead of the recipe's: "+strings.Join(manifests.Formats(), ","))
	f.BoolVar(&o.CycloneDX, "cyclonedx", false, "also write the SBOM as CycloneDX, in NAME.cdx.json")
	f.BoolVar(&o.Provenance, "provenance", false, "write in-toto provenance, in NAME.provenance.json")
	f.StringVar(&o.ProvenanceKey, "provenance-key", "",
		"write the provenance, and sign it in NAME.provenance.dsse.json with the private key in `FILE`")
	f.BoolVar(&o.Checksums, "checksums", false, "list the outputs in the output directory's SHA256SUMS")
	f.BoolVar(&o.Locked, "locked", false, "fail if the lock is missing or stale, and never write it")
	f.StringArrayVar(&o.Shared.From, "cache-from", nil, "pull layers that the local cache lacks from the registry `REPOSITORY` (repeatable)")
	f.StringVar(&o.Shared.To, "cache-to", "", "push layers to the registry `REPOSITORY`")
	f.StringSliceVar(&o.Shared.Layers, "cache-layers", nil, "the `LAYERS` to push, of base, mounter, debs and run (default: base,mounter)")
	f.BoolVar(&twice, "check-reproducible", false, "build twice with no cached layers, and name the files that differ")
	f.BoolVar(&asJSON, "json", false, "print the summary as JSON")
	return cmd
}

// rejectEmptyKey keeps a script's unset variable from turning off signing, or the check of a signature.
func rejectEmptyKey(cmd *cobra.Command) error {
	if key := cmd.Flag("provenance-key"); key.Changed && key.Value.String() == "" {
		return usageErrorf("--provenance-key is empty")
	}
	return nil
}

// setFormats replaces the recipe's formats with those of the command line, if it has any.
func setFormats(recipe *manifests.Recipe, formats []string) error {
	if len(formats) > 0 {
		recipe.Formats = nil
	}
	for _, format := range formats {
		format = strings.TrimSpace(format)
		if !slices.Contains(manifests.Formats(), format) {
			return usageErrorf("--format %s: the formats are %s", format, strings.Join(manifests.Formats(), ", "))
		}
		if !slices.Contains(recipe.Formats, format) {
			recipe.Formats = append(recipe.Formats, format)
		}
	}
	return nil
}
