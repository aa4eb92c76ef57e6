package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/nodebake/nodebake/internal/agent/fault"
	"github.com/nodebake/nodebake/internal/agent/logs"
	"github.com/nodebake/nodebake/internal/atomicfile"
)

var logsCommand = command{
	name:    "logs",
	summary: "Pack logs and state, without secrets, into an archive",
	description: `Write a tar.gz, with mode 0600, of the journals, the settings and the state of the
node, and print its name. The command needs root, except with --root.

User data, kubeconfigs, keys and pods' logs are never included. From the rest,
the node's tokens and passwords are removed, and so is whatever looks like a
token, password or private key. The archive's missing.txt lists what could not
be collected.`,
	examples: []string{"nodebake-agent logs --output /var/tmp/node.tar.gz", "nodebake-agent logs --output - >node.tar.gz"},
	setup: func(flags *flag.FlagSet) runFunc {
		output := flags.String("output", "", "write the archive to `FILE`, or with - to standard output (default: nodebake-logs-TIME.tar.gz)")
		root := flags.String("root", "", "pack the files under `DIR`, and no journal or state")
		return func(ctx context.Context, in invocation) error { return packLogs(ctx, in.stdout, *root, *output) }
	},
}

func packLogs(ctx context.Context, stdout io.Writer, root, output string) error {
	name := "nodebake-logs-" + time.Now().UTC().Format("20060102-150405")
	output = cmp.Or(output, name+".tar.gz")
	if root == "" && os.Geteuid() != 0 {
		return fault.New(fault.Usage, "only root can read the logs").WithHint(`run "sudo nodebake-agent logs"`)
	}
	if info, err := os.Lstat(output); err == nil && !info.Mode().IsRegular() {
		return fault.New(fault.Usage, "--output %s is not a regular file", output).WithHint("name a file, or - for standard output")
	}
	h, err := openHost(root)
	if err != nil {
		return err
	}
	archive, err := logs.Pack(ctx, h, name)
	if err != nil {
		return fmt.Errorf("pack the logs: %w", err)
	}
	if output == "-" {
		_, err := stdout.Write(archive)
		return err
	}
	if err := atomicfile.Write(output, archive, 0o600); err != nil {
		return err
	}
	fmt.Fprintln(stdout, output)
	return nil
}
