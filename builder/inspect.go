package builder

import (
	"context"

	"github.com/nodebake/nodebake/builder/internal/inspect"
	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/builder/internal/uki"
)

// The result of Inspect, and its parts. As JSON it is what "nodebake inspect --json" prints.
type (
	// Inspection describes an image, a bundle or a manifest. Its text comes from the file, and may have control characters.
	Inspection = inspect.Inspection
	// Source is the path and format of a file that Inspect or Diff has read.
	Source = source.Source
	// DiskInspection is what is read from the disk itself, as opposed to its manifest.
	DiskInspection = inspect.Disk
	// BundleInspection is what a bundle holds and does besides what its manifest lists.
	BundleInspection = inspect.Bundle
	// Partition is an entry of the partition table.
	Partition = inspect.Partition
	// Signer describes a certificate for Secure Boot.
	Signer = uki.Identity
	// Space is the disk usage of an image's file system.
	Space = inspect.Space
	// SpacePart is the disk usage of one kind of content.
	SpacePart = inspect.SpacePart
	// ImageSize is the disk usage of a cached container image.
	ImageSize = inspect.ImageSize
)

// Inspect reads a disk image of any format, a bundle or a manifest. It needs no
// privilege and changes nothing. It trusts the manifest; use Verify to check that.
func Inspect(ctx context.Context, path string) (*Inspection, error) { return inspect.File(ctx, path) }
