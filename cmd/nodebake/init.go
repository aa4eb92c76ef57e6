package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/internal/atomicfile"
	"github.com/nodebake/nodebake/manifests"
)

const schemaFile = "nodebake.schema.json"

// schemaLine tells yaml-language-server, and so most editors, to use the schema beside the recipe.
const schemaLine = "# yaml-language-server: $schema=./" + schemaFile + "\n"

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [STOCK]",
		Short: "Write a commented " + defaultRecipe,
		Long: `Write a commented stock recipe to nodebake.yaml in the current directory, and its
JSON Schema to nodebake.schema.json for editors. An existing file is never overwritten.

STOCK is one of ` + strings.Join(manifests.StockNames(), ", ") + `. It defaults to worker.`,
		Example:   "  nodebake init\n  nodebake init control-plane",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: manifests.StockNames(),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := append(args, "worker")[0]
			recipe, err := manifests.Stock(name)
			if err != nil {
				return usageErrorf("%v", err)
			}
			if _, err := os.Lstat(defaultRecipe); err == nil {
				return fmt.Errorf("%s already exists; move it away first", defaultRecipe)
			}
			if err := writeSchema(); err != nil {
				return err
			}
			if err := atomicfile.Replace(defaultRecipe, append([]byte(schemaLine), recipe...)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s (%s). Edit it, then run \"nodebake build\".\n", defaultRecipe, name)
			return nil
		},
	}
}

// writeSchema keeps a schema that already exists.
func writeSchema() error {
	if _, err := os.Lstat(schemaFile); err == nil {
		return nil
	}
	schema, err := manifests.Schema("recipe")
	if err != nil {
		return err
	}
	return atomicfile.Replace(schemaFile, schema)
}
