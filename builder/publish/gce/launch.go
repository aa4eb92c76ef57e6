package gce

import (
	"cmp"
	"context"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/client"
	"github.com/nodebake/nodebake/builder/publish/gce/internal/machine"
)

// Launch starts one machine. imageID is NAME or family/NAME, either of which may follow projects/P/global/images/.
// If it fails it removes what it has created, or returns a *publish.LeftoverError.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := cmp.Or(client.ImageRule.Required("", "image", imageID), o.validate()); err != nil {
		return nil, err
	}
	spec, err := o.forMachine()
	if err != nil {
		return nil, err
	}
	c, err := o.connect(ctx, o.Common)
	if err != nil {
		return nil, err
	}
	result, err := machine.Launch(ctx, c, imageID, spec)
	return result, c.Finish(ctx, err)
}

func (o LaunchOptions) forMachine() (machine.Options, error) {
	aliases, err := parseAliasRanges(o.AliasRanges)
	o.MachineType = cmp.Or(o.MachineType, platformMachineTypes[o.MinCPUPlatform])
	return machine.Options{
		LaunchOptions: o.LaunchOptions, Zone: o.Zone, DiskType: o.DiskType, MinCPUPlatform: o.minCPUPlatform(), Preemptible: o.Preemptible,
		Network: o.Network, Subnet: o.Subnet, NetworkTags: o.NetworkTags, AliasRanges: aliases, IPForwarding: o.IPForwarding,
		ServiceAccount: o.ServiceAccount, Scopes: o.Scopes,
	}, err
}
