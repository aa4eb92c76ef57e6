package image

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
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// chooseVersion returns the highest version that holds the image, preferably in its root size, or else the next free one.
func chooseVersion(versions []*gallery.ImageVersion, image *job.Image) (string, error) {
	if len(versions) == 0 {
		return "1.0.0", nil
	}
	staying := slices.DeleteFunc(slices.Clone(versions), func(v *gallery.ImageVersion) bool { return gallery.VersionState(v).Deleting() })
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
	n := gallery.ParseVersion(version)
	if n[2] >= math.MaxInt32 {
		return "", fmt.Errorf("the last number of the version %s cannot be raised: give a version", version)
	}
	return fmt.Sprintf("%d.%d.%d", n[0], n[1], n[2]+1), nil
}

// isSoftDeleted reports whether the gallery keeps a deleted version with a name, which a PUT would recover.
// Publishing does not need the permission to list those, so a failure is only a warning.
func isSoftDeleted(ctx context.Context, d gallery.Definition, name string) bool {
	type page = armcompute.SoftDeletedResourceClientListByArtifactNameResponse
	pages, err := client.List(ctx, d.Client, "list the soft-deleted versions", func() *runtime.Pager[page] {
		return d.SoftDeleted.NewListByArtifactNamePager(d.Group, d.Gallery, string(armcompute.SoftDeletedArtifactTypesImages), d.Name, nil)
	})
	if client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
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
func findIdentical(ctx context.Context, d gallery.Definition, image *job.Image, exceptID string) (string, error) {
	definitions, err := gallery.ListDefinitions(ctx, d.Client, d.Gallery)
	if err != nil {
		return "", client.IgnoreNotFound(err)
	}
	for _, other := range definitions {
		if incompatibilities(value(other.Properties), image) != nil {
			continue
		}
		versions, err := gallery.Definition{Client: d.Client, Group: d.Group, Gallery: d.Gallery, Name: value(other.Name)}.ListVersions(ctx)
		if client.IgnoreNotFound(err) != nil {
			return "", err
		}
		for _, v := range versions {
			available := gallery.VersionState(v).Succeeded() && slices.Contains(gallery.RegionsOf(v), d.Location)
			if available && isIdentical(v, image) && !strings.EqualFold(value(v.ID), exceptID) {
				return value(v.ID), nil
			}
		}
	}
	return "", nil
}

func hasDigest(v *gallery.ImageVersion, image *job.Image) bool {
	return client.Tag(v.Tags, publish.DigestTag) == image.Digest
}

// isIdentical reports whether a version holds what this run would upload.
func isIdentical(v *gallery.ImageVersion, image *job.Image) bool {
	return hasDigest(v, image) && gallery.SizeGiB(v) == image.RootSize.GiB
}

// matchRootSize accepts a version if its size is not known yet.
func matchRootSize(v *gallery.ImageVersion, image *job.Image) error {
	return image.RootSize.Match(cmp.Or(gallery.SizeGiB(v), image.RootSize.GiB))
}
