package azure

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
)

// listVersions returns a definition's versions, the highest first.
func (p *publisher) listVersions(ctx context.Context, definition string) ([]*armcompute.GalleryImageVersion, error) {
	type page = armcompute.GalleryImageVersionsClientListByGalleryImageResponse
	versions, err := list(ctx, p.client, "list the versions of "+definition,
		func() *runtime.Pager[page] {
			return p.versions.NewListByGalleryImagePager(p.ResourceGroup, p.o.Gallery, definition, nil)
		},
		func(p page) []*armcompute.GalleryImageVersion { return p.Value })
	slices.SortFunc(versions, func(a, b *armcompute.GalleryImageVersion) int {
		return slices.Compare(numbers(value(b.Name)), numbers(value(a.Name)))
	})
	return versions, err
}

func numbers(version string) []int {
	n := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
	return n
}

func (p *publisher) hasDigest(v *armcompute.GalleryImageVersion) bool {
	return tag(v.Tags, publish.DigestTag) == p.digest
}

// sizeGiB is 0 until Azure has read the version's source.
func sizeGiB(v *armcompute.GalleryImageVersion) int {
	return int(value(value(value(value(v.Properties).StorageProfile).OSDiskImage).SizeInGB))
}

// isIdentical reports whether a version holds what this run would upload.
func (p *publisher) isIdentical(v *armcompute.GalleryImageVersion) bool {
	return p.hasDigest(v) && sizeGiB(v) == p.rootSize.GiB
}

// matchRootSize accepts a version whose size is not known yet.
func (p *publisher) matchRootSize(v *armcompute.GalleryImageVersion) error {
	return p.rootSize.Match(cmp.Or(sizeGiB(v), p.rootSize.GiB))
}

// chooseVersion takes the version that was asked for, else one with this digest and a size that will do, else the next.
func (p *publisher) chooseVersion(versions []*armcompute.GalleryImageVersion) (err error) {
	same := slices.IndexFunc(versions, p.isIdentical)
	if same < 0 {
		same = slices.IndexFunc(versions, func(v *armcompute.GalleryImageVersion) bool { return p.hasDigest(v) && p.matchRootSize(v) == nil })
	}
	switch {
	case p.o.Version != "":
		p.version = p.o.Version
	case same >= 0:
		p.version = value(versions[same].Name)
	case len(versions) == 0:
		p.version = "1.0.0"
	default:
		p.version, err = nextVersion(value(versions[0].Name))
	}
	return err
}

func nextVersion(version string) (string, error) {
	n := numbers(version)
	if n[2] >= math.MaxInt32 {
		return "", fmt.Errorf("the last number of the version %s cannot be raised: give a version", version)
	}
	return fmt.Sprintf("%d.%d.%d", n[0], n[1], n[2]+1), nil
}

// findTwin returns the ID of a version in the gallery from which Azure can make this one, or nothing.
func (p *publisher) findTwin(ctx context.Context) (string, error) {
	type page = armcompute.GalleryImagesClientListByGalleryResponse
	definitions, err := list(ctx, p.client, "list the gallery's image definitions",
		func() *runtime.Pager[page] {
			return p.definitions.NewListByGalleryPager(p.ResourceGroup, p.o.Gallery, nil)
		},
		func(p page) []*armcompute.GalleryImage { return p.Value })
	if err != nil {
		return "", err
	}
	for _, d := range definitions {
		if p.unfit(value(d.Properties)) != nil {
			continue
		}
		versions, err := p.listVersions(ctx, value(d.Name))
		if err != nil {
			return "", err
		}
		for _, v := range versions {
			if p.isIdentical(v) && versionState(v).succeeded() && slices.Contains(regionsOf(v), p.Location) && !strings.EqualFold(value(v.ID), p.versionID()) {
				return value(v.ID), nil
			}
		}
	}
	return "", nil
}

func versionState(v *armcompute.GalleryImageVersion) *state {
	s := &state{tags: v.Tags, provisioning: string(value(value(v.Properties).ProvisioningState))}
	if s.succeeded() {
		s.needed = "it is complete, and another run may have returned it"
	}
	return s
}

// regionsOf returns a version's regions, its home first.
func regionsOf(v *armcompute.GalleryImageVersion) []string {
	regions := []string{regionName(value(v.Location))}
	for _, target := range value(value(v.Properties).PublishingProfile).TargetRegions {
		if name := regionName(value(target.Name)); name != regions[0] {
			regions = append(regions, name)
		}
	}
	return regions
}
