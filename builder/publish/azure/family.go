package azure

import (
	"context"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
)

const (
	definitionKind = "Microsoft.Compute/galleries/images"
	versionKind    = definitionKind + "/versions"
	latestVersion  = "latest"
)

func (c *client) listDefinitions(ctx context.Context, gallery string) (definitions []*armcompute.GalleryImage, err error) {
	type page = armcompute.GalleryImagesClientListByGalleryResponse
	pages, err := list(ctx, c, "list the gallery's image definitions", func() *runtime.Pager[page] {
		return c.definitions.NewListByGalleryPager(c.ResourceGroup, gallery, nil)
	})
	for _, page := range pages {
		definitions = append(definitions, page.Value...)
	}
	return definitions, err
}

// listVersions returns the definition's versions, the highest first.
func (d definition) listVersions(ctx context.Context) (versions []*imageVersion, err error) {
	type page = armcompute.GalleryImageVersionsClientListByGalleryImageResponse
	pages, err := list(ctx, d.client, "list the versions of "+d.name, func() *runtime.Pager[page] {
		return d.versions.NewListByGalleryImagePager(d.group, d.gallery, d.name, nil)
	})
	for _, page := range pages {
		versions = append(versions, page.Value...)
	}
	slices.SortFunc(versions, func(a, b *imageVersion) int {
		return slices.Compare(parseVersion(value(b.Name)), parseVersion(value(a.Name)))
	})
	return versions, err
}

// family is all of a definition's versions, whoever made them, the highest first.
// Azure has no request that resolves "latest", so this applies its rule.
type family []*imageVersion

func (d definition) readFamily(ctx context.Context) (family, error) {
	versions, err := d.listVersions(ctx)
	if err != nil {
		return nil, err
	}
	for i, listed := range versions {
		if !versionState(listed).failed() {
			continue
		}
		// A list does not say which replicas work.
		v := d.version(value(listed.Name))
		s, err := v.find(ctx)
		if err != nil {
			return nil, err
		}
		if s != nil {
			versions[i] = &v.seen
		}
	}
	return versions, nil
}

// index returns the position of the version with a name, or -1.
func (f family) index(name string) int {
	return slices.IndexFunc(f, func(v *imageVersion) bool { return value(v.Name) == name })
}

// latest returns the version that a machine in a region gets, or nil.
func (f family) latest(region string) *imageVersion {
	for _, v := range f {
		if slices.Contains(readyRegions(v), region) && isIncludedIn(v, region) {
			return v
		}
	}
	return nil
}

// isPromoted reports whether a version may be the latest in any region. Azure does not say what holds while
// an update is running or after it has failed, so both that version and the one below it count.
func (f family) isPromoted(v *imageVersion) bool {
	higher := f[:slices.Index(f, v)]
	return slices.ContainsFunc(readyRegions(v), func(region string) bool {
		if !isIncludedIn(v, region) && (!hasFailedUpdate(v) || isWithheld(v)) {
			return false
		}
		return !slices.ContainsFunc(higher, func(other *imageVersion) bool {
			return versionState(other).succeeded() && slices.Contains(regionsOf(other), region) && isIncludedIn(other, region)
		})
	})
}

func (f family) stateOf(v *imageVersion) publish.State {
	switch s := versionState(v); {
	case f.isPromoted(v):
		return publish.Promoted
	case s.deleting():
		return publish.Deleting
	case s.failed() && !hasFailedUpdate(v):
		return publish.Failed
	case !s.settled():
		return publish.Pending
	}
	return stateOf(v)
}
