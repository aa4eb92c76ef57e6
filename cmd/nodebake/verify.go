package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder"
)

func verifyCommand() *cobra.Command {
	var o builder.VerifyOptions
	var console string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify IMAGE",
		Short: "Check an image against its manifest, and with --boot run a pod on it",
		Long: `Check an image against its manifest, without root and without changing it: every
file, the file systems' metadata, the kernel image, and that it holds no
identity, private key, password or token.

With --boot, also start a throw-away copy in QEMU with no outside network, and
let a standalone kubelet run a pod from the cached images with pulling forbidden.`,
		Example: "  nodebake verify out/worker.raw\n  nodebake verify out/worker.raw --boot --console boot.log\n  nodebake verify out/worker.raw --allow-secret '/etc/app/*.key'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			image, err := os.Stat(args[0])
			if err != nil {
				return usageErrorf("%v", err)
			}
			if console != "" {
				if other, err := os.Stat(console); !o.Boot || err == nil && os.SameFile(image, other) {
					return usageErrorf("--console needs --boot, and a file other than the image")
				}
				log, err := os.Create(console)
				if err != nil {
					return err
				}
				defer log.Close()
				o.Console = log
			}
			d := newDisplay(cmd.ErrOrStderr())
			o.Progress = d.event
			checks, err := builder.Verify(cmd.Context(), args[0], o)
			if d.close(); err != nil {
				err = printableLines{err}
			}
			if asJSON {
				return errors.Join(err, printJSON(cmd.OutOrStdout(), newVerifyReport(checks, err == nil)))
			}
			return errors.Join(err, printChecks(cmd.OutOrStdout(), checks))
		},
	}
	cmd.Flags().BoolVar(&o.Boot, "boot", false, "also boot a copy in QEMU and run a pod")
	allowSecretFlag(cmd, &o.AllowSecrets)
	cmd.Flags().StringVar(&o.Certificate, "cert", "", "require that the kernel image be signed with the certificate in `FILE`")
	cmd.Flags().DurationVar(&o.Timeout, "timeout", 10*time.Minute, "how long --boot may take")
	cmd.Flags().StringVar(&console, "console", "", "write the guest's serial console to `FILE`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the checks as JSON")
	return cmd
}

func allowSecretFlag(cmd *cobra.Command, patterns *[]string) {
	cmd.Flags().StringArrayVar(patterns, "allow-secret", nil, "accept a key, password or token in `PATH`, which may have wildcards; can be repeated")
}

func printChecks(out io.Writer, checks []builder.Check) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nCHECK\tRESULT\t%7s\tDETAIL\n", "TIME")
	for _, c := range checks {
		result := "FAILED"
		if c.OK {
			result = "ok"
		}
		detail, _, _ := strings.Cut(c.Detail, "\n")
		fmt.Fprintf(table, "%s\t%s\t%7s\t%s\n", c.Name, result, formatTime(c.Took), printable(detail))
	}
	return table.Flush()
}

// verifyReport is what --json prints.
type verifyReport struct {
	OK     bool          `json:"ok"`
	Checks []checkReport `json:"checks"`
}

type checkReport struct {
	Name    string  `json:"name"`
	OK      bool    `json:"ok"`
	Seconds float64 `json:"seconds"`
	Detail  string  `json:"detail"`
}

func newVerifyReport(checks []builder.Check, ok bool) verifyReport {
	report := verifyReport{OK: ok, Checks: []checkReport{}}
	for _, c := range checks {
		report.Checks = append(report.Checks, checkReport{c.Name, c.OK, seconds(c.Took), c.Detail})
	}
	return report
}
