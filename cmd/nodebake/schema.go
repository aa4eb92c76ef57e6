package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/manifests"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema KIND",
		Short: "Print a document's JSON Schema",
		Long: "Print a document's JSON Schema, which editors use for completion and validation.\n\n" +
			"KIND is one of " + strings.Join(manifests.SchemaNames(), ", ") + ".",
		Example:   "  nodebake schema recipe >" + schemaFile + "\n  nodebake schema node-config >node.schema.json",
		Args:      cobra.ExactArgs(1),
		ValidArgs: manifests.SchemaNames(),
		RunE: func(cmd *cobra.Command, args []string) error {
			schema, err := manifests.Schema(args[0])
			if err != nil {
				return usageErrorf("%v", err)
			}
			_, err = cmd.OutOrStdout().Write(schema)
			return err
		},
	}
}
