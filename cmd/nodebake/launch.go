package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/cmd/nodebake/internal/ui"
	"github.com/nodebake/nodebake/internal/limit"
	"github.com/nodebake/nodebake/internal/spec/userdata"
	"github.com/nodebake/nodebake/manifests"
)

func launchCommand() *cobra.Command {
	return withClouds(&cobra.Command{
		Use:   "launch",
		Short: "Start one machine from a published image",
		Long: `Start one machine from a published image. It does not wait for the machine to join.

A second run with the same name, image and config returns the first run's machine. Any other
machine with that name is an error. The machine of a signed image has Secure Boot on.

After a failure or Ctrl-C it removes what it has created, and lists anything that it cannot.`,
		Example: "  nodebake launch aws ami-0123456789abcdef0 --config node.yaml --name trial",
	}, launchOnCommand)
}

func launchOnCommand(cloud cloudCLI) *cobra.Command {
	var o publish.LaunchOptions
	var common cloudFlags
	var configFile string
	cmd := &cobra.Command{
		Use:  cloud.Name() + " IMAGE-ID --config FILE",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			imageID := args[0]
			data, nodeName, err := loadUserData(cmd.InOrStdin(), configFile)
			if err != nil {
				return err
			}
			o.UserData = data
			o.Name = cmp.Or(o.Name, nodeName, fmt.Sprintf("nodebake-%.5x", sha256.Sum256(append([]byte(imageID), data...))))
			run := func(ctx context.Context) (*publish.Machine, error) { return cloud.Launch(ctx, imageID, o) }
			return runOnCloud(cmd, &common, &o.Common, run, ui.Launched)
		},
	}
	flags := cmd.Flags()
	common.registerCreate(flags, &o.Common)
	flags.StringVar(&configFile, "config", "",
		"a `FILE` with a node config, which is validated first, or other user data; - is standard input (required)")
	flags.StringVar(&o.Name, "name", "",
		"the machine's `NAME`, by which a second run finds it (default: the config's node.name, else a digest of the image ID and the config)")
	flags.StringVar(&o.MachineType, "machine-type", "", "the machine's `TYPE` (default: one with 2 CPUs and 8 GiB)")
	flags.IntVar(&o.BootDiskGiB, "boot-disk-size", 0,
		"the size in `GiB` of the boot disk, which is deleted with the machine (default: 30, or the image's root size if that is more)")
	flags.StringVar(&o.InternalAddress, "internal-address", "", "the machine's IPv4 `ADDRESS` in its subnet (default: the cloud's choice)")
	flags.StringVar(&o.ReservedAddress, "reserved-address", "", "a public `ADDRESS` that is already reserved (default: none)")
	flags.BoolVar(&o.Spot, "spot", false, "use a machine that the cloud may reclaim")
	flags.StringVar(&o.DataDisk, "data-disk", "", "the `NAME` of a disk to attach, which outlives the machine")
	flags.IntVar(&o.DataDiskGiB, "data-disk-size", 0, "create the data disk with this size in `GiB` if it does not exist")
	cloud.launchFlags(cmd)
	return cmd
}

// loadUserData reads --config, and returns the node's name if it has one. It validates
// a node config, since an error in one would otherwise show only on a machine that is billed.
func loadUserData(stdin io.Reader, file string) (data []byte, nodeName string, err error) {
	switch file {
	case "":
		return nil, "", usageErrorf(`--config is required; "nodebake node-config" prints one`)
	case "-":
		file = "standard input"
		data, err = io.ReadAll(io.LimitReader(stdin, userdata.MaxSize))
	default:
		data, err = limit.ReadFile(file)
	}
	if err != nil {
		return nil, "", usageErrorf("%v", err)
	}
	parts, err := userdata.Unpack(data)
	if err != nil {
		return nil, "", usageErrorf("%s: %v", file, err)
	}
	if len(parts) == 0 {
		return nil, "", usageErrorf("%s is empty", file)
	}
	for _, part := range parts {
		if part.Kind != userdata.NodeConfig {
			continue
		}
		config, err := manifests.ParseNodeConfig(file, part.Data)
		if err != nil {
			return nil, "", err
		}
		nodeName = cmp.Or(nodeName, config.Node.Name)
	}
	return data, nodeName, nil
}
