package postprocessor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/packer-plugin-sdk/common"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws"
	"github.com/nodebake/nodebake/builder/publish/azure"
	"github.com/nodebake/nodebake/builder/publish/gce"
	"github.com/nodebake/nodebake/cmd/packer-plugin-nodebake/internal/host"
)

//go:generate packer-sdc mapstructure-to-hcl2 -type Config,AWS,Azure,GCE

// Config is a post-processor block. Its settings are the flags of "nodebake publish".
type Config struct {
	common.PackerConfig `mapstructure:",squash"`

	// Packer keeps "name" for the post-processor's own.
	ImageName    string            `mapstructure:"image_name"`
	ImageVersion string            `mapstructure:"image_version"`
	RootSize     int               `mapstructure:"root_size"`
	Tags         map[string]string `mapstructure:"tags"`
	DryRun       bool              `mapstructure:"dry_run"`
	RetryFor     time.Duration     `mapstructure:"retry_for"`
	AllowSecrets []string          `mapstructure:"allow_secrets"`

	AWS   *AWS   `mapstructure:"aws"`
	Azure *Azure `mapstructure:"azure"`
	GCE   *GCE   `mapstructure:"gce"`
}

// AWS is the block for an AMI.
type AWS struct {
	Region      string   `mapstructure:"region"`
	Profile     string   `mapstructure:"profile"`
	Encrypt     bool     `mapstructure:"encrypt"`
	KMSKeys     []string `mapstructure:"kms_keys"`
	CopyTo      []string `mapstructure:"copy_to"`
	ShareWith   []string `mapstructure:"share_with"`
	Parent      string   `mapstructure:"parent"`
	ParentImage string   `mapstructure:"parent_image"`
	EC2Endpoint string   `mapstructure:"ec2_endpoint"`
	EBSEndpoint string   `mapstructure:"ebs_endpoint"`
}

// Azure is the block for a version in a Compute Gallery.
type Azure struct {
	Subscription            string   `mapstructure:"subscription"`
	ResourceGroup           string   `mapstructure:"resource_group"`
	Location                string   `mapstructure:"location"`
	Gallery                 string   `mapstructure:"gallery"`
	TargetRegions           []string `mapstructure:"target_regions"`
	StorageAccount          string   `mapstructure:"storage_account"`
	Container               string   `mapstructure:"container"`
	Environment             string   `mapstructure:"environment"`
	ResourceManagerEndpoint string   `mapstructure:"resource_manager_endpoint"`
	AuthorityEndpoint       string   `mapstructure:"authority_endpoint"`
	BlobEndpoint            string   `mapstructure:"blob_endpoint"`
}

// GCE is the block for a Compute Engine image.
type GCE struct {
	Project         string   `mapstructure:"project"`
	Bucket          string   `mapstructure:"bucket"`
	Family          string   `mapstructure:"family"`
	StorageLocation string   `mapstructure:"storage_location"`
	GuestFeatures   []string `mapstructure:"guest_features"`
	ComputeEndpoint string   `mapstructure:"compute_endpoint"`
	StorageEndpoint string   `mapstructure:"storage_endpoint"`
}

func (c *Config) options() publish.Options {
	return publish.Options{
		Common: publish.Common{Tags: c.Tags, DryRun: c.DryRun, RetryFor: c.RetryFor},
		Name:   c.ImageName, Version: c.ImageVersion, RootSizeGiB: c.RootSize, AllowSecrets: c.AllowSecrets,
	}
}

// check finds what it can before the build, leaving out the values that come from it.
func (c *Config) check() error {
	o := c.options()
	o.Tags = maps.Clone(o.Tags)
	maps.DeleteFunc(o.Tags, func(key, value string) bool { return host.Unknown(key + value) })
	o.AllowSecrets = slices.DeleteFunc(slices.Clone(o.AllowSecrets), func(pattern string) bool { return host.Unknown(pattern) })
	for _, setting := range []*string{&o.Name, &o.Version} {
		if host.Unknown(*setting) {
			*setting = ""
		}
	}
	switch {
	case c.AWS != nil && c.Azure == nil && c.GCE == nil:
		return validate("aws", c.AWS, c.AWS.options(o))
	case c.AWS == nil && c.Azure != nil && c.GCE == nil:
		return validate("azure", c.Azure, c.Azure.options(o))
	case c.AWS == nil && c.Azure == nil && c.GCE != nil:
		return validate("gce", c.GCE, c.GCE.options(o))
	}
	return errors.New("give one of the blocks aws, azure and gce; each cloud takes a post-processor of its own")
}

func validate(cloud string, block any, o interface{ Validate() error }) error {
	if err := o.Validate(); err != nil && !host.Unknown(block) {
		return fmt.Errorf("%s: %w", cloud, err)
	}
	return nil
}

func (c *Config) publish(ctx context.Context, image string, o publish.Options) (*publish.Result, error) {
	switch {
	case c.AWS != nil:
		return aws.Publish(ctx, image, c.AWS.options(o))
	case c.Azure != nil:
		return azure.Publish(ctx, image, c.Azure.options(o))
	}
	return gce.Publish(ctx, image, c.GCE.options(o))
}

func (b *AWS) options(o publish.Options) aws.Options {
	return aws.Options{
		Options: o, Account: aws.Account{Region: b.Region, Profile: b.Profile, EC2Endpoint: b.EC2Endpoint, EBSEndpoint: b.EBSEndpoint},
		Encrypt: b.Encrypt, KMSKeys: b.KMSKeys, CopyTo: b.CopyTo, ShareWith: b.ShareWith, Parent: b.Parent, ParentImage: b.ParentImage,
	}
}

func (b *Azure) options(o publish.Options) azure.Options {
	return azure.Options{
		Options: o,
		Account: azure.Account{
			Subscription: b.Subscription, ResourceGroup: b.ResourceGroup, Location: b.Location, Environment: b.Environment,
			ResourceManagerEndpoint: b.ResourceManagerEndpoint, AuthorityEndpoint: b.AuthorityEndpoint,
		},
		Gallery: b.Gallery, TargetRegions: b.TargetRegions, StorageAccount: b.StorageAccount, Container: b.Container, BlobEndpoint: b.BlobEndpoint,
	}
}

func (b *GCE) options(o publish.Options) gce.Options {
	return gce.Options{
		Options: o, Account: gce.Account{Project: b.Project, ComputeEndpoint: b.ComputeEndpoint, StorageEndpoint: b.StorageEndpoint},
		Bucket: b.Bucket, Family: b.Family, StorageLocation: b.StorageLocation, GuestFeatures: b.GuestFeatures,
	}
}
