package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws"
)

func publishAWSCommand() *cobra.Command {
	var o aws.Options
	cmd := &cobra.Command{
		Use:   "aws IMAGE",
		Short: "Upload an image to an EBS snapshot, and register it as an AMI",
		Example: `  nodebake publish aws out/worker.raw --region eu-west-1 --version 1.2.0
  nodebake publish aws out/worker.raw --parent ami-0123456789abcdef0 --copy-to us-east-1 --share-with 111122223333`,
	}
	awsAccountFlags(cmd, &o.Account)
	flags := cmd.Flags()
	flags.StringVar(&o.EBSEndpoint, "ebs-endpoint", "", "the `URL` of the EBS direct APIs")
	flags.BoolVar(&o.Encrypt, "encrypt", false, "encrypt the snapshots, by default with each region's default key")
	flags.StringSliceVar(&o.KMSKeys, "kms-key", nil, "encrypt with the key of this `ARN`; give one for each region")
	flags.StringSliceVar(&o.CopyTo, "copy-to", nil, "also copy the AMI to these `REGIONS`")
	flags.StringSliceVar(&o.ShareWith, "share-with", nil, "share the AMIs and their snapshots with these `ACCOUNTS`")
	flags.StringVar(&o.Parent, "parent", "", "upload only the blocks that differ from the snapshot or AMI of this `ID`")
	flags.StringVar(&o.ParentImage, "parent-image", "", "the `FILE` from which the parent was published, to compare with instead of asking AWS")
	return publishing(cmd, &o.Options, func(ctx context.Context, image string) (*publish.Result, error) {
		return aws.Publish(ctx, image, o)
	})
}

func launchAWSCommand() *cobra.Command {
	var o aws.LaunchOptions
	cmd := &cobra.Command{
		Use:   "aws AMI-ID",
		Short: "Start one EC2 instance",
		Long: `Start one EC2 instance, and wait until it runs.

In the node config, /dev/disk/by-id/nodebake-data stands for the device of --data-disk.`,
		Example: "  nodebake launch aws ami-0123456789abcdef0 --config node.yaml --name trial --subnet subnet-0123456789abcdef0",
	}
	awsAccountFlags(cmd, &o.Account)
	flags := cmd.Flags()
	flags.StringVar(&o.Subnet, "subnet", "", "the subnet's `ID` (default: one of the default VPC)")
	flags.StringSliceVar(&o.SecurityGroups, "security-group", nil, "the `IDS` of security groups (default: the VPC's default group)")
	flags.BoolVar(&o.PublicAddress, "public-address", false, "take a public IPv4 address from AWS's pool")
	flags.StringVar(&o.InstanceProfile, "instance-profile", "", "the `NAME` or ARN of the machine's instance profile")
	flags.IntVar(&o.MetadataHops, "metadata-hops", 1, "the metadata service's hop `LIMIT`; 2 lets pods read the user data and the role's credentials")
	return launching(cmd, &o.LaunchOptions, func(ctx context.Context, imageID string) (*publish.Machine, error) {
		return aws.Launch(ctx, imageID, o)
	})
}

func awsAccountFlags(cmd *cobra.Command, a *aws.Account) {
	flags := cmd.Flags()
	flags.StringVar(&a.Region, "region", "", "the `REGION` (default: that of $AWS_REGION or the profile)")
	flags.StringVar(&a.Profile, "profile", "", "the `NAME` of a profile in AWS's shared configuration")
	flags.StringVar(&a.EC2Endpoint, "ec2-endpoint", "", "the `URL` of EC2, in which {region} stands for each region")
}
