package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/internal/atomicfile"
)

func keygenCommand() *cobra.Command {
	var subject string
	cmd := &cobra.Command{
		Use:   "keygen [NAME]",
		Short: "Generate a key and a certificate for Secure Boot",
		Long: `Write a private key to NAME.key and its certificate to NAME.crt. NAME defaults to
secure-boot. Existing files are never overwritten.`,
		Example: "  nodebake keygen\n  nodebake keygen keys/fleet --subject \"Example's nodes\"",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := append(args, "secure-boot")[0]
			if subject == "" || len(subject) > 64 {
				return usageErrorf("--subject takes 1 to 64 bytes")
			}
			key, certificate, err := builder.GenerateKey(subject)
			if err != nil {
				return err
			}
			if err := atomicfile.WriteNew(name+".key", key, 0o600); err != nil {
				return err
			}
			if err := atomicfile.WriteNew(name+".crt", certificate, 0o644); err != nil {
				_ = os.Remove(name + ".key")
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %[1]s and %[2]s. Keep the key secret and out of git. In the recipe, write:\n\n"+
				"secureBoot: {key: %[1]q, cert: %[2]q}\n", name+".key", name+".crt")
			return nil
		},
	}
	cmd.Flags().StringVar(&subject, "subject", "nodebake Secure Boot", "the certificate's common `NAME`")
	return cmd
}
