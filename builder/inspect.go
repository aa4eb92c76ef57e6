package builder

import (
	"context"
	"slices"
	"unicode/utf16"

	"github.com/nodebake/nodebake/builder/internal/disk"
	export "github.com/nodebake/nodebake/builder/internal/format"
	boot "github.com/nodebake/nodebake/builder/internal/uki"
	"github.com/nodebake/nodebake/internal/initrd"
	"github.com/nodebake/nodebake/internal/initrd/gpt"
	"github.com/nodebake/nodebake/internal/usage"
	"github.com/nodebake/nodebake/manifests"
)

// Inspection says what an image, a bundle or a manifest holds.
// Its text is the file's own, and may have control characters.
type Inspection struct {
	Source
	Manifest *manifests.Manifest `json:"manifest"`
	// Disk is set for a disk image, and Bundle for a bundle.
	Disk   *DiskInspection   `json:"disk,omitempty"`
	Bundle *BundleInspection `json:"bundle,omitempty"`
}

// DiskInspection is what the disk itself tells. Sizes are in bytes.
type DiskInspection struct {
	Size       int64       `json:"size"`
	UUID       string      `json:"uuid"`
	Partitions []Partition `json:"partitions"`
	// CommandLine is the kernel's, from the image that firmware starts.
	CommandLine string `json:"commandLine"`
	// RootHash is what that gives dm-verity, if the root is sealed.
	RootHash string `json:"rootHash,omitempty"`
	// Signer is set if that image is signed, and the signature holds.
	Signer *Signer `json:"signer,omitempty"`
	Space  Space   `json:"space"`
	// Images has an entry for each of the manifest's, in the same order.
	Images []ImageSize `json:"images"`
}

// Signer describes a certificate for Secure Boot.
type Signer = boot.Identity

// Partition is an entry of the partition table.
type Partition struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Type is a GUID, and UUID the PARTUUID.
	Type   string `json:"type"`
	UUID   string `json:"uuid"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// BundleInspection is what a bundle holds and does besides what its manifest says.
type BundleInspection struct {
	// Packages are those that an install asks the machine's apt for, each NAME or NAME=VERSION.
	Packages []string        `json:"packages"`
	Units    manifests.Units `json:"units"`
	Scripts  []string        `json:"scripts"`
	// FileSize is that of its files, and ImageSize that of its images while they are compressed.
	FileSize  int64 `json:"fileSize"`
	ImageSize int64 `json:"imageSize"`
}

// Inspect reads a disk image of any format, a bundle or a manifest. It needs no privilege and
// changes nothing. It takes the manifest's word; Verify checks that.
func Inspect(ctx context.Context, path string) (*Inspection, error) {
	s, err := openSource(ctx, path)
	if err != nil {
		return nil, err
	}
	defer s.close()
	in := &Inspection{Source: s.Source, Manifest: s.manifest}
	switch {
	case s.lock != nil:
		return nil, &usage.Error{Message: path + " is a lock; inspect takes an image, a bundle or a manifest"}
	case s.bundle != nil:
		b := s.bundle
		in.Bundle = &BundleInspection{
			Packages: append([]string{}, b.Packages...), Units: b.Units, Scripts: append([]string{}, b.Run...), FileSize: b.FileBytes, ImageSize: b.ImageBytes,
		}
	case s.disk != nil:
		if in.Disk, err = inspectDisk(ctx, s.disk.Disk, s.manifest); err != nil {
			return nil, s.fail(ctx, err)
		}
	}
	return in, nil
}

func inspectDisk(ctx context.Context, d export.Disk, m *manifests.Manifest) (*DiskInspection, error) {
	in, _, err := inspectBoot(d)
	if err != nil {
		return nil, err
	}
	root, err := d.Root()
	if err != nil {
		return nil, err
	}
	in.Space, in.Images, err = measureSpace(ctx, root, m)
	return in, err
}

// inspectBoot fills in what lies outside the root, and also returns the unified kernel image.
func inspectBoot(d export.Disk) (_ *DiskInspection, uki []byte, _ error) {
	const sector = 512
	table, err := disk.Read(d, d.Size)
	if err != nil {
		return nil, nil, err
	}
	_, entries, err := gpt.Read(d, sector, 1)
	if err != nil {
		return nil, nil, err
	}
	in := &DiskInspection{Size: d.Size, UUID: table.UUID}
	for i, e := range entries {
		if e.Type == (gpt.GUID{}) {
			continue
		}
		name := append(e.Name[:], 0)
		in.Partitions = append(in.Partitions, Partition{
			Number: i + 1, Name: string(utf16.Decode(name[:slices.Index(name, 0)])), Type: e.Type.String(), UUID: e.ID.String(),
			Offset: int64(e.FirstLBA) * sector, Size: int64(e.LastLBA-e.FirstLBA+1) * sector,
		})
	}
	if uki, err = table.ReadUKI(d); err != nil {
		return nil, nil, err
	}
	sections, err := boot.ReadUKI(uki)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := boot.SignedBy(uki)
	if err != nil {
		return nil, nil, err
	}
	in.CommandLine, in.RootHash, in.Signer = sections.CommandLine, sections.Parameter(initrd.RootHashParameter), boot.IdentityOf(certificate)
	return in, uki, nil
}
