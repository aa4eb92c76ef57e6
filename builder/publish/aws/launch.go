package aws

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// LaunchOptions are the settings of Launch. ReservedAddress is an Elastic IP: its
// address, allocation ID or Name tag. DataDisk is a volume's Name tag or ID. In UserData
// that is plain text, /dev/disk/by-id/nodebake-data is replaced by that volume's device.
type LaunchOptions struct {
	publish.LaunchOptions
	Account
	// Subnet is an ID. Without it the machine is in the default VPC.
	Subnet string
	// SecurityGroups are IDs. Without them the machine has its VPC's default group.
	SecurityGroups []string
	// PublicAddress asks for a public IPv4 address from AWS's pool. Without it the machine gets none, whatever its subnet offers.
	PublicAddress bool
	// InstanceProfile is a name or an ARN.
	InstanceProfile string
	// MetadataHops is the hop limit of the metadata service. It defaults to 1,
	// which keeps pods that have a network of their own from reading the user data.
	MetadataHops int
}

// Launch starts one instance of an AMI, and waits until it runs. If it fails it removes
// what it made, or returns a *publish.LeftoverError.
func Launch(ctx context.Context, imageID string, o LaunchOptions) (*publish.Machine, error) {
	if err := o.check(imageID); err != nil {
		return nil, err
	}
	s, err := newSession(ctx, job.New(o.Common), o.Account)
	if err != nil {
		return nil, err
	}
	if err := s.signIn(ctx); err != nil {
		return nil, err
	}
	l := &launcher{region: s.in(s.config.Region), o: o, imageID: imageID}
	for _, step := range []func(context.Context) error{
		l.findImage, l.findInstance, l.findZone, l.findAddress, l.findVolume, // these change nothing
		l.createVolume, l.start, l.associate, l.attach,
	} {
		if err := step(ctx); err != nil {
			return nil, l.Finish(ctx, err)
		}
	}
	return l.result(), l.Finish(ctx, nil)
}

// launcher is one run of Launch. Its pointers are nil for what does not exist, or was not asked for.
type launcher struct {
	*region
	o       LaunchOptions
	imageID string

	zone     string
	existed  bool
	image    *types.Image
	instance *types.Instance
	address  *types.Address
	volume   *types.Volume
}

// tagName is what a Name tag can hold and a filter can find: filters take * and ? for wildcards.
var tagName = regexp.MustCompile(`^[^*?\\[:cntrl:]]{0,255}$`)

func (o LaunchOptions) check(imageID string) error {
	if err := job.CheckLaunch(o.LaunchOptions); err != nil {
		return err
	}
	address, _ := netip.ParseAddr(o.InternalAddress)
	_, named := o.Tags[nameTag]
	switch {
	case !isID("ami", imageID):
		return job.Usagef("%q is not the ID of an AMI", imageID)
	case o.Subnet != "" && !isID("subnet", o.Subnet):
		return job.Usagef("%q is not the ID of a subnet", o.Subnet)
	case o.Subnet == "" && o.InternalAddress != "":
		return job.Usagef("an internal address needs a subnet")
	case o.InternalAddress != "" && !address.Is4():
		return job.Usagef("the internal address %s is not IPv4", o.InternalAddress)
	case o.MetadataHops < 0 || o.MetadataHops > 64:
		return job.Usagef("the metadata service's hop limit is 1 to 64, not %d", o.MetadataHops)
	case max(o.BootDiskGiB, o.DataDiskGiB) > maxVolumeGiB:
		return job.Usagef("an EBS volume has at most %d GiB", maxVolumeGiB)
	case named:
		return job.Usagef("the tag Name holds the machine's name; give that instead")
	case o.DataDisk == "" && bytes.Contains(o.UserData, []byte(dataPlaceholder)):
		return job.Usagef("the node config names %s, but the machine gets no data disk", dataPlaceholder)
	case hidesPlaceholder(o.UserData):
		return job.Usagef("the node config names %s inside gzip or base64, where it cannot be replaced; give it as plain text", dataPlaceholder)
	}
	for _, name := range []string{o.Name, o.DataDisk, o.ReservedAddress} {
		if !tagName.MatchString(name) {
			return job.Usagef("the name %q has more than 255 characters, a control character, or one of * ? \\", name)
		}
	}
	for _, group := range o.SecurityGroups {
		if !isID("sg", group) {
			return job.Usagef("%q is not the ID of a security group", group)
		}
	}
	if _, err := userData(o.UserData, "vol-0123456789abcdef0"); err != nil {
		return err
	}
	return checkTags(o.Tags)
}

func (l *launcher) findImage(ctx context.Context) (err error) {
	if l.image, err = l.imageByID(ctx, l.imageID); err != nil {
		return err
	}
	switch {
	case l.image == nil:
		return fmt.Errorf("%s is not in %s, or not shared with this account", l.imageID, l.name)
	case l.image.State != types.ImageStateAvailable:
		return fmt.Errorf("%s cannot be launched: its state is %s", l.imageID, l.image.State)
	}
	l.o.BootDiskGiB = cmp.Or(l.o.BootDiskGiB, max(rootGiB(l.image), job.DefaultBootDiskGiB))
	if l.o.BootDiskGiB >= rootGiB(l.image) {
		return nil
	}
	// The volume need only hold the snapshot. If the caller may not see that, RunInstances judges the size.
	snapshot, err := l.snapshotByID(ctx, value(rootDisk(l.image).SnapshotId))
	if size := int(value(value(snapshot).VolumeSize)); l.o.BootDiskGiB < size {
		return job.Usagef("a boot disk of %d GiB cannot hold the image, which has %d", l.o.BootDiskGiB, size)
	}
	return ignore(err, "UnauthorizedOperation")
}

func (l *launcher) instanceID() string { return value(value(l.instance).InstanceId) }

func (l *launcher) birthTags(name string) map[string]string {
	return with(with(l.Tags, nameTag, name), runTag, l.run)
}

func (l *launcher) result() *publish.Machine {
	instance := value(l.instance)
	m := &publish.Machine{
		Cloud: "aws", ID: l.instanceID(), Name: l.o.Name, Zone: cmp.Or(l.zone, l.name), Existed: l.existed, Plan: l.Plan(),
		InternalAddress: value(instance.PrivateIpAddress),
		PublicAddress:   cmp.Or(value(value(l.address).PublicIp), value(instance.PublicIpAddress)),
	}
	if l.volume != nil {
		m.DataDisk, m.DataDevice = value(l.volume.VolumeId), dataDevice(value(l.volume.VolumeId))
	}
	return m
}
