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

// chooseVersion returns the highest version that holds the image, preferably in its root size, or else the next free one.
func chooseVersion(versions []*imageVersion, image *job.Image) (string, error) {
	if len(versions) == 0 {
		return "1.0.0", nil
	}
	staying := slices.DeleteFunc(slices.Clone(versions), func(v *imageVersion) bool { return versionState(v).deleting() })
	for _, v := range staying {
		if isIdentical(v, image) {
			return value(v.Name), nil
		}
	}
	for _, v := range staying {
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

// isSoftDeleted reports whether the gallery keeps a deleted version with a name, which a PUT would recover.
// Publishing does not need the permission to list those, so a failure is only a warning.
func (d definition) isSoftDeleted(ctx context.Context, name string) bool {
	type page = armcompute.SoftDeletedResourceClientListByArtifactNameResponse
	pages, err := list(ctx, d.client, "list the soft-deleted versions", func() *runtime.Pager[page] {
		return d.softDeleted.NewListByArtifactNamePager(d.group, d.gallery, string(armcompute.SoftDeletedArtifactTypesImages), d.name, nil)
	})
	if ignoreNotFound(err) != nil && ctx.Err() == nil {
		d.Log.Warn("could not check that no soft-deleted version has this number", "version", name, "error", err)
	}
	for _, page := range pages {
		if slices.ContainsFunc(page.Value, func(r *armcompute.GallerySoftDeletedResource) bool { return value(r.Name) == name }) {
			return true
		}
	}
	return false
}

// findIdentical returns the ID of another version in the gallery that Azure can copy, or "".
func (d definition) findIdentical(ctx context.Context, image *job.Image, exceptID string) (string, error) {
	definitions, err := d.listDefinitions(ctx, d.gallery)
	if err != nil {
		return "", ignoreNotFound(err)
	}
	for _, other := range definitions {
		if incompatibilities(value(other.Properties), image) != nil {
			continue
		}
		versions, err := definition{client: d.client, group: d.group, gallery: d.gallery, name: value(other.Name)}.listVersions(ctx)
		if ignoreNotFound(err) != nil {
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
