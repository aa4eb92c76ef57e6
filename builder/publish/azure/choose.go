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
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

type imageVersion = armcompute.GalleryImageVersion

// listVersions returns the definition's versions, the highest first.
func (d definition) listVersions(ctx context.Context) (versions []*imageVersion, err error) {
	type page = armcompute.GalleryImageVersionsClientListByGalleryImageResponse
	pages, err := list(ctx, d.client, "list the versions of "+d.name, func() *runtime.Pager[page] {
		return d.versions.NewListByGalleryImagePager(d.ResourceGroup, d.gallery, d.name, nil)
	})
	for _, page := range pages {
		versions = append(versions, page.Value...)
	}
	slices.SortFunc(versions, func(a, b *imageVersion) int {
		return slices.Compare(parseVersion(value(b.Name)), parseVersion(value(a.Name)))
	})
	return versions, err
}

func parseVersion(version string) []int {
	n := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
	return n
}

// chooseVersion returns the highest version that holds the image, preferably in its root size, or else the next free one.
func chooseVersion(versions []*imageVersion, image *job.Image) (string, error) {
	if len(versions) == 0 {
		return "1.0.0", nil
	}
	for _, v := range versions {
		if isIdentical(v, image) {
			return value(v.Name), nil
		}
	}
	for _, v := range versions {
		if hasDigest(v, image) && matchRootSize(v, image) == nil {
			return value(v.Name), nil
		}
	}
	return nextVersion(value(versions[0].Name))
}

func nextVersion(version string) (string, error) {
	n := parseVersion(version)
	if n[2] >= math.MaxInt32 {
		return "", fmt.Errorf("the last number of the version %s cannot be raised: give a version", version)
	}
	return fmt.Sprintf("%d.%d.%d", n[0], n[1], n[2]+1), nil
}

// findIdentical returns the ID of another version in the gallery that Azure can copy, or "".
func (d definition) findIdentical(ctx context.Context, image *job.Image, exceptID string) (string, error) {
	type page = armcompute.GalleryImagesClientListByGalleryResponse
	pages, err := list(ctx, d.client, "list the gallery's image definitions", func() *runtime.Pager[page] {
		return d.definitions.NewListByGalleryPager(d.ResourceGroup, d.gallery, nil)
	})
	if err != nil {
		return "", err
	}
	var definitions []*armcompute.GalleryImage
	for _, page := range pages {
		definitions = append(definitions, page.Value...)
	}
	for _, other := range definitions {
		if incompatibilities(value(other.Properties), image) != nil {
			continue
		}
		versions, err := definition{client: d.client, gallery: d.gallery, name: value(other.Name)}.listVersions(ctx)
		if err != nil {
			return "", err
		}
		for _, v := range versions {
			available := versionState(v).succeeded() && slices.Contains(regionsOf(v), d.Location)
			if available && isIdentical(v, image) && !strings.EqualFold(value(v.ID), exceptID) {
				return value(v.ID), nil
			}
		}
	}
	return "", nil
}

func hasDigest(v *imageVersion, image *job.Image) bool {
	return tag(v.Tags, publish.DigestTag) == image.Digest
}

// isIdentical reports whether a version holds what this run would upload.
func isIdentical(v *imageVersion, image *job.Image) bool {
	return hasDigest(v, image) && sizeGiB(v) == image.RootSize.GiB
}

// matchRootSize accepts a version if its size is not known yet.
func matchRootSize(v *imageVersion, image *job.Image) error {
	return image.RootSize.Match(cmp.Or(sizeGiB(v), image.RootSize.GiB))
}

// sizeGiB is 0 until Azure has read the version's source.
func sizeGiB(v *imageVersion) int {
	return int(value(value(value(value(v.Properties).StorageProfile).OSDiskImage).SizeInGB))
}

func versionState(v *imageVersion) *state {
	s := &state{tags: v.Tags, provisioning: string(value(value(v.Properties).ProvisioningState))}
	if s.succeeded() {
		s.inUse = "it is complete, and another run may have returned it"
	}
	return s
}

// regionsOf returns a version's regions, its home region first.
func regionsOf(v *imageVersion) []string {
	regions := []string{regionName(value(v.Location))}
	for _, target := range value(value(v.Properties).PublishingProfile).TargetRegions {
		if name := regionName(value(target.Name)); name != regions[0] {
			regions = append(regions, name)
		}
	}
	return regions
}
