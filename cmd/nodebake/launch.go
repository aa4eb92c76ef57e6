package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/manifests"
)

func launchCommand() *cobra.Command {
	return cloudsCommand("launch", "Start one machine from a published image",
		"  nodebake launch aws ami-0123456789abcdef0 --config node.yaml --name trial",
		launchAWSCommand(),
		//
		launchAzureCommand(),
		//
		launchGCECommand(),
	)
}

// launching gives one cloud's command its argument, the common flags, which fill in o, and its output.
func launching(cmd *cobra.Command, o *publish.LaunchOptions, run func(ctx context.Context, imageID string) (*publish.Machine, error)) *cobra.Command {
	var common cloudFlags
	var config string
	common.register(cmd, &o.Common)
	flags := cmd.Flags()
	flags.StringVar(&config, "config", "", "the node config or other user data: a `FILE`, or - for standard input")
	flags.StringVar(&o.Name, "name", "", "the machine's `NAME`, by which a second run finds it (default: the config's node.name, else from the image and the config)")
	flags.StringVar(&o.MachineType, "machine-type", "", "the machine's `TYPE` (default: one with 2 CPUs and 8 GiB)")
	flags.IntVar(&o.BootDiskGiB, "boot-disk-size", 0, "the boot disk's size in `GiB` (default: 30, or the image's if that is more)")
	flags.StringVar(&o.InternalAddress, "internal-address", "", "the machine's `IP` in its subnet")
	flags.StringVar(&o.ReservedAddress, "reserved-address", "", "a public `ADDRESS` that is reserved already")
	flags.BoolVar(&o.Spot, "spot", false, "use a machine that the cloud may take back")
	flags.StringVar(&o.DataDisk, "data-disk", "", "the `NAME` of a disk to attach, which outlives the machine")
	flags.IntVar(&o.DataDiskGiB, "data-disk-size", 0, "the size in `GiB` with which to make the data disk if there is none")
	cmd.Args = cobra.ExactArgs(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := readUserData(cmd.InOrStdin(), config, args[0], o); err != nil {
			return err
		}
		d, err := common.start(cmd, &o.Common)
		if err != nil {
			return err
		}
		machine, err := run(cmd.Context(), args[0])
		d.close()
		switch {
		case machine == nil:
		case common.asJSON:
			return errors.Join(err, printJSON(cmd.OutOrStdout(), machine))
		default:
			printMachine(cmd.OutOrStdout(), machine, o.DryRun)
		}
		return err
	}
	return cmd
}

// readUserData checks the node config, whose faults would otherwise show only on a machine that is billed, and names the machine.
func readUserData(stdin io.Reader, file, image string, o *publish.LaunchOptions) (err error) {
	switch file {
	case "":
		return usageErrorf("--config is required; \"nodebake node-config\" prints one")
	case "-":
		file = "standard input"
		o.UserData, err = io.ReadAll(io.LimitReader(stdin, userdata.MaxSize))
	default:
		o.UserData, err = limit.ReadFile(file)
	}
	if err != nil {
		return usageErrorf("%v", err)
	}
	parts, err := userdata.Unpack(o.UserData)
	if err != nil {
		return usageErrorf("%s: %v", file, err)
	}
	if len(parts) == 0 {
		return usageErrorf("%s is empty", file)
	}
	for _, part := range parts {
		if part.Kind != userdata.NodeConfig {
			continue
		}
		config, err := manifests.ParseNodeConfig(file, part.Data)
		if err != nil {
			return err
		}
		o.Name = cmp.Or(o.Name, config.Node.Name)
	}
	o.Name = cmp.Or(o.Name, fmt.Sprintf("nodebake-%.5x", sha256.Sum256(append([]byte(image), o.UserData...))))
	return nil
}

func printMachine(out io.Writer, m *publish.Machine, dryRun bool) {
	switch {
	case m.Existed:
		fmt.Fprintf(out, "%s was launched already in %s, as %s\n", m.Name, m.Zone, m.ID)
	case !dryRun:
		fmt.Fprintf(out, "Launched %s in %s, as %s\n", m.Name, m.Zone, m.ID)
	}
	if dryRun {
		printPlan(out, m.Plan)
		return
	}
	for _, row := range [][2]string{{"internal address", m.InternalAddress}, {"public address", m.PublicAddress}, {"data disk", m.DataDisk}, {"its device", m.DataDevice}} {
		if row[1] != "" {
			fmt.Fprintf(out, "  %-18s%s\n", row[0], row[1])
		}
	}
}
