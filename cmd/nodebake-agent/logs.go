package main

import (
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

func logsCommand(ctx context.Context, args []string, stdout io.Writer) error {
	name := "nodebake-logs-" + time.Now().UTC().Format("20060102-150405")
	flags := flag.NewFlagSet("logs", flag.ContinueOnError)
	output := flags.String("output", name+".tar.gz", "write the archive to `FILE`, or with - to standard output (default: nodebake-logs-TIME.tar.gz)")
	root := flags.String("root", "", "pack the files under `DIR`, and no journal or state")
	if err := parseFlags(flags, args, stdout); err != nil {
		return err
	}
	if *root == "" && os.Geteuid() != 0 {
		return fault.New(fault.Usage, "only root can read the logs").WithHint("run \"sudo nodebake-agent logs\"")
	}
	if info, err := os.Lstat(*output); err == nil && !info.Mode().IsRegular() {
		return fault.New(fault.Usage, "--output %s is not a plain file", *output).WithHint("name a file, or - for standard output")
	}
	h, err := openHost(*root)
	if err != nil {
		return err
	}
	archive, err := logs.Pack(ctx, h, name)
	if err != nil {
		return fmt.Errorf("pack the logs: %w", err)
	}
	if *output == "-" {
		_, err = stdout.Write(archive)
	} else if err = atomicfile.Write(*output, archive, 0o600); err == nil {
		fmt.Fprintln(stdout, *output)
	}
	return err
}
