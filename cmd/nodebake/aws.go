package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nodebake/nodebake/builder/publish/aws"
)

type awsCLI struct{ *aws.Cloud }

func awsProfileFlags(flags *pflag.FlagSet, region, profile *string) {
	flags.StringVar(region, "region", "", "the `REGION` (default: $AWS_REGION, else the profile's)")
	flags.StringVar(profile, "profile", "", "the `NAME` of a profile in AWS's shared configuration (default: $AWS_PROFILE)")
}

func awsAccountFlags(flags *pflag.FlagSet, a *aws.Account) {
	awsProfileFlags(flags, &a.Region, &a.Profile)
	flags.StringVar(&a.EC2Endpoint, "ec2-endpoint", "", "another `URL` for EC2, in which {region} stands for each region's name")
}

func (c *awsCLI) publishFlags(cmd *cobra.Command) {
	cmd.Short = "Upload an image to an EBS snapshot, and register it as an AMI"
	cmd.Long = `Upload an image to an EBS snapshot through the EBS direct APIs, and register it as an AMI.

The AMI is HVM with UEFI, ENA, IMDSv2 and a gp3 root. Credentials come from the AWS SDK's default chain.`
	cmd.Example = `  nodebake publish aws out/worker.raw --region eu-west-1 --version 1.2.0
  nodebake publish aws out/worker.raw --parent ami-0123456789abcdef0 --copy-to us-east-1 --share-with 111122223333`

	flags, o := cmd.Flags(), &c.Image
	awsAccountFlags(flags, &o.Account)
	setUsage(flags, "name", "the AMI's `NAME` (default: the default family, a hyphen, and the version or else the digest's first 12 digits)")
	setUsage(flags, "candidate", "deprecate the AMI, and hold its tags back, until \"nodebake images promote\"")
	flags.StringVar(&o.Family, "family", "", "the `FAMILY` in which the AMI is promoted and retired (default: the recipe's name, or NAME-arm64)")
	flags.StringVar(&o.EBSEndpoint, "ebs-endpoint", "",
		"another `URL` for the EBS direct APIs, in which {region} stands for each region's name")
	flags.BoolVar(&o.Encrypt, "encrypt", false, "encrypt the snapshots, with each region's default key unless --kms-key is given")
	flags.StringSliceVar(&o.KMSKeys, "kms-key", nil, "encrypt with the key that has this `ARN`, not an alias; give one for each region")
	flags.StringSliceVar(&o.CopyTo, "copy-to", nil, "also copy the AMI to these `REGIONS`, and wait for the copies")
	flags.StringSliceVar(&o.ShareWith, "share-with", nil,
		"share each AMI with these `ACCOUNTS`, or organizations and organizational units by ARN; "+
			"an encrypted one needs a key of your own, and sharing is never revoked")
	flags.StringVar(&o.Parent, "parent", "", "upload only the blocks that differ from the snapshot or AMI with this `ID` in the region")
	flags.StringVar(&o.ParentImage, "parent-image", "",
		"the `FILE` from which the parent was published, to compare with instead of asking AWS; it must match the parent's nodebake-digest")
}

func (c *awsCLI) launchFlags(cmd *cobra.Command) {
	cmd.Use = "aws AMI-ID --config FILE"
	cmd.Short = "Start one EC2 instance"
	cmd.Long = `Start one EC2 instance, and wait until it runs.

Its root and a new data disk are encrypted. It has no public IPv4 address without --public-address or
--reserved-address. In a plain-text config, /dev/disk/by-id/nodebake-data stands for the device of --data-disk.`
	cmd.Example = "  nodebake launch aws ami-0123456789abcdef0 --config node.yaml --name trial --subnet subnet-0123456789abcdef0"

	flags, o := cmd.Flags(), &c.Machine
	awsAccountFlags(flags, &o.Account)
	setUsage(flags, "machine-type", "the instance `TYPE`, which must boot with UEFI (default: m6i.large, or m6g.large for an arm64 AMI)")
	setUsage(flags, "reserved-address", "an Elastic IP that is not in use: its `ADDRESS`, allocation ID or Name tag")
	setUsage(flags, "spot", "make a one-time Spot request; AWS terminates the machine when it reclaims it")
	setUsage(flags, "data-disk", "attach the volume with this `NAME` tag or ID, which outlives the machine; "+
		"a new one is gp3, and an existing one that is not encrypted gets a warning")
	flags.StringVar(&o.Subnet, "subnet", "",
		"the subnet's `ID`, which --internal-address and a new data disk need (default: a subnet of the default VPC)")
	flags.StringSliceVar(&o.SecurityGroups, "security-group", nil, "the `IDS` of security groups (default: the VPC's default group)")
	flags.BoolVar(&o.PublicAddress, "public-address", false, "take a public IPv4 address from AWS's pool")
	flags.StringVar(&o.InstanceProfile, "instance-profile", "", "the `NAME` or ARN of the machine's instance profile")
	flags.BoolVar(&o.IPForwarding, "ip-forwarding", false,
		"turn the source/destination check off, so that the machine can route its pods' addresses")
	flags.IntVar(&o.MetadataHops, "metadata-hops", 1,
		"the metadata service's hop `LIMIT`; 2 lets pods read the user data and the role's credentials")
	flags.IntVar(&o.VolumeInitializationRate, "volume-initialization-rate", 0,
		"have EBS load the boot disk from its snapshot at this `RATE`, from 100 to 300 MiB/s; AWS charges for it")
}

func (c *awsCLI) catalogFlags(flags *pflag.FlagSet) {
	awsAccountFlags(flags, &c.Account)
	flags.StringVar(&c.SSMEndpoint, "ssm-endpoint", "", "another `URL` for Systems Manager, in which {region} stands for each region's name")
}

func (c *awsCLI) listFlags(cmd *cobra.Command) {
	cmd.Short = "List a region's AMIs, with their copies in other regions"
	cmd.Example = "  nodebake images list aws --region eu-west-1 --family worker --usage"
	c.catalogFlags(cmd.Flags())
}

func (c *awsCLI) promoteFlags(cmd *cobra.Command) {
	cmd.Use = "aws AMI-ID"
	cmd.Short = "Point an SSM parameter at an AMI, in each region that has a copy"
	cmd.Long = `Point an SSM parameter at an AMI, in each region that has a copy.

A launch template refers to it as resolve:ssm:NAME, and Karpenter as ssmParameter.
A candidate also gets its tags, and a deprecated AMI becomes current again.`
	cmd.Example = `  nodebake images promote aws ami-0123456789abcdef0 --region eu-west-1
  nodebake images promote aws ami-0123456789abcdef0 --parameter /images/worker/staging`
	c.catalogFlags(cmd.Flags())
	cmd.Flags().StringVar(&c.Parameter, "parameter", "", "the parameter's `NAME` (default: /nodebake/FAMILY/latest)")
}

func (c *awsCLI) retireFlags(cmd *cobra.Command) {
	cmd.Short = "Deprecate or delete a region's old AMIs, with their copies in other regions"
	cmd.Example = "  nodebake images retire aws --region eu-west-1 --family worker --keep 3 --older-than 90d --delete"
	c.catalogFlags(cmd.Flags())
}

func (c *awsCLI) terminateFlags(cmd *cobra.Command) {
	cmd.Short = "Terminate an EC2 instance, and keep its data disk and Elastic IP"
	cmd.Example = "  nodebake terminate aws trial --region eu-west-1"
	awsAccountFlags(cmd.Flags(), &c.Machine.Account)
}
