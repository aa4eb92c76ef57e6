// Package inspect describes the content of a disk image, a bundle or a manifest.
package inspect

import (
	"context"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/internal/source"
	"github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/spec/bundle"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

// Inspection describes an image, a bundle or a manifest. Its text comes from the file, and may have control characters.
type Inspection struct {
	source.Source
	Manifest *manifests.Manifest `json:"manifest"`
	// Disk is set for a disk image, and Bundle for a bundle.
	Disk   *Disk   `json:"disk,omitempty"`
	Bundle *Bundle `json:"bundle,omitempty"`
}

// Disk is what is read from the disk itself, as opposed to its manifest. Sizes are in bytes.
type Disk struct {
	Size       int64       `json:"size"`
	UUID       string      `json:"uuid"`
	Partitions []Partition `json:"partitions"`
	// CommandLine is the kernel's, from the UKI.
	CommandLine string `json:"commandLine"`
	// RootHash is the dm-verity root hash on that command line, if the root is sealed.
	RootHash string `json:"rootHash,omitempty"`
	// Signer is set if the UKI has a valid signature.
	Signer *uki.Identity `json:"signer,omitempty"`
	Space  Space         `json:"space"`
	// Images has an entry for each of the manifest's images, in the same order.
	Images []ImageSize `json:"images"`
}

// Partition is an entry of the partition table.
type Partition struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Type is a GUID, and UUID is the PARTUUID.
	Type   string `json:"type"`
	UUID   string `json:"uuid"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// Bundle is what a bundle holds and does besides what its manifest lists.
type Bundle struct {
	// Packages are those that an install gets from the machine's apt, each NAME or NAME=VERSION.
	Packages []string        `json:"packages"`
	Units    manifests.Units `json:"units"`
	Scripts  []string        `json:"scripts"`
	// FileSize is the size of its files, and ImageSize the compressed size of its container images.
	FileSize  int64 `json:"fileSize"`
	ImageSize int64 `json:"imageSize"`
}

// File describes the file at path.
func File(ctx context.Context, path string) (*Inspection, error) {
	f, err := source.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	in := &Inspection{Source: f.Source, Manifest: f.Manifest}
	switch {
	case f.Lock != nil:
		return nil, usage.Errorf("", "%s is a lock; inspect takes an image, a bundle or a manifest", path)
	case f.Bundle != nil:
		in.Bundle = describeBundle(f.Bundle)
	case f.Disk != nil:
		if in.Disk, err = describeDisk(ctx, f.Disk.Disk, f.Manifest); err != nil {
			return nil, f.Wrap(ctx, err)
		}
	}
	return in, nil
}

func describeBundle(index *bundle.Index) *Bundle {
	// An empty list must be [] in JSON, not null.
	return &Bundle{
		Packages:  append([]string{}, index.Packages...),
		Units:     index.Units,
		Scripts:   append([]string{}, index.Run...),
		FileSize:  index.FileBytes,
		ImageSize: index.ImageBytes,
	}
}

func describeDisk(ctx context.Context, d format.Disk, m *manifests.Manifest) (*Disk, error) {
	described, _, err := Boot(d)
	if err != nil {
		return nil, err
	}
	root, err := d.Root()
	if err != nil {
		return nil, err
	}
	described.Space, described.Images, err = measureSpace(ctx, root, m)
	return described, err
}

// Boot describes the partition table and the UKI, and leaves Space and Images empty. It also returns the UKI.
func Boot(d format.Disk) (*Disk, []byte, error) {
	table, err := d.Table()
	if err != nil {
		return nil, nil, err
	}
	binary, err := table.ReadUKI(d)
	if err != nil {
		return nil, nil, err
	}
	sections, err := uki.Parse(binary)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := uki.SignedBy(binary)
	if err != nil {
		return nil, nil, err
	}
	described := &Disk{
		Size:        d.Size,
		UUID:        table.UUID,
		CommandLine: sections.CommandLine,
		RootHash:    sections.Parameter(initrd.RootHashParameter),
		Signer:      uki.IdentityOf(certificate),
	}
	for _, p := range table.Partitions {
		described.Partitions = append(described.Partitions, Partition{
			Number: p.Number, Name: p.Name, Type: p.Type, UUID: p.UUID, Offset: p.Offset, Size: p.Size,
		})
	}
	return described, binary, nil
}
