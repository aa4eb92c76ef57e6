package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
)

func verifyCommand() *cobra.Command {
	var o builder.VerifyOptions
	var console string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify IMAGE",
		Short: "Check an image against its manifest, and with --boot run a pod on it",
		Long: `Check an image against its manifest: every file, the file systems' metadata and
the UKI. Also check that it holds no machine identity, private key, password or
token. This needs no root, and does not change the image.

With --provenance-key, also check that the key has signed a provenance that lists
this file's digest. Without it, no provenance is checked.

With --boot, also boot a temporary copy in QEMU with no outside network. A
standalone kubelet then runs a pod from the cached images, with pulling forbidden.

--json prints ok, and checks (name, ok, seconds, detail).`,
		Example: `  nodebake verify out/worker.raw
  nodebake verify out/worker.raw --boot --console boot.log
  nodebake verify out/worker.raw --provenance-key cosign.pub
  nodebake verify out/worker.raw --allow-secret '/etc/app/*.key'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := rejectEmptyKey(cmd); err != nil {
				return err
			}
			image, err := os.Stat(args[0])
			if err != nil {
				return usageErrorf("%v", err)
			}
			if console != "" {
				existing, _ := os.Stat(console)
				if !o.Boot || os.SameFile(image, existing) {
					return usageErrorf("--console needs --boot, and a file other than the image")
				}
				log, err := os.Create(console)
				if err != nil {
					return err
				}
				defer log.Close()
				o.Console = log
			}
			progress := ui.NewProgress(cmd.ErrOrStderr())
			o.Progress, o.Log = progress.Event, ui.NewLogger(progress, false)
			checks, err := builder.Verify(cmd.Context(), args[0], o)
			progress.Close()
			if err != nil {
				err = ui.EscapeLines(err)
			}
			if asJSON {
				return errors.Join(err, ui.VerifyJSON(cmd.OutOrStdout(), checks, err == nil))
			}
			return errors.Join(err, ui.Verify(cmd.OutOrStdout(), checks))
		},
	}
	cmd.Flags().BoolVar(&o.Boot, "boot", false, "also boot a copy in QEMU and run a pod")
	allowSecretFlag(cmd, &o.AllowSecrets)
	cmd.Flags().StringVar(&o.Certificate, "cert", "", "require that the UKI is signed with the certificate in `FILE`")
	cmd.Flags().StringVar(&o.ProvenanceKey, "provenance-key", "", "require a provenance that is signed by the public key in `FILE`")
	cmd.Flags().StringVar(&o.Provenance, "provenance", "",
		"the `FILE` with the signed provenance (default: NAME.provenance.dsse.json beside the image)")
	cmd.Flags().DurationVar(&o.Timeout, "timeout", 10*time.Minute, "the `DURATION` that --boot may take")
	cmd.Flags().StringVar(&console, "console", "", "write the guest's serial console to `FILE`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the checks as JSON")
	return cmd
}

func allowSecretFlag(cmd *cobra.Command, patterns *[]string) {
	cmd.Flags().StringArrayVar(patterns, "allow-secret", nil,
		"accept a key, password or token in the file `PATH`, which may have wildcards (repeatable)")
}
