package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

var errVersionTaken = errors.New("choose another version")

type storageProfile = armcompute.GalleryImageVersionStorageProfile

// versionSpec is the gallery image version that a run is to end with.
type versionSpec struct {
	definition
	image   *job.Image
	regions []string
	tags    map[string]string
	// fixedName says that the user chose the version's number.
	fixedName bool
}

// publishedVersion is a version that is ready.
type publishedVersion struct {
	id      string
	existed bool
	regions []string
	// sizeGiB is set if the version existed.
	sizeGiB int
}

// version is the resource under one number.
type version struct {
	resource
	name string
	// seen is what get read last.
	seen imageVersion
	// source must be set before it is created.
	source *storageProfile
}

// ensure creates the version, or completes the existing one. Unless the name is fixed,
// it moves on to the next number if a run with another image takes this one first.
func (s versionSpec) ensure(ctx context.Context, name string, stager *stager) (publishedVersion, error) {
	for {
		published, err := s.ensureNamed(ctx, name, stager)
		if !errors.Is(err, errVersionTaken) || s.fixedName {
			return published, err
		}
		if name, err = nextVersion(name); err != nil {
			return publishedVersion{}, err
		}
	}
}

func (s versionSpec) ensureNamed(ctx context.Context, name string, stager *stager) (publishedVersion, error) {
	v := s.newVersion(name)
	existing, err := v.findUsable(ctx)
	if err != nil {
		return publishedVersion{}, err
	}
	if existing != nil {
		return s.reuse(ctx, v)
	}
	if v.source, err = s.findSource(ctx, name, stager); err != nil {
		return publishedVersion{}, err
	}
	err = s.task("create the version "+name, func() error {
		existing, err = v.ensure(ctx)
		return err
	})
	if err != nil {
		return publishedVersion{}, err
	}
	if existing != nil { // a parallel run has created it during the upload
		return s.reuse(ctx, v)
	}
	s.WouldEnroll(s.image)
	return publishedVersion{id: s.versionID(name), regions: s.regions}, nil
}

// findSource returns where Azure can read the image, which is uploaded unless the gallery has it or this run has staged it.
func (s versionSpec) findSource(ctx context.Context, name string, stager *stager) (*storageProfile, error) {
	if stager.staged != nil {
		return stager.staged, nil
	}
	identical, err := s.findIdentical(ctx, s.image, s.versionID(name))
	if err != nil {
		return nil, err
	}
	if identical == "" {
		return stager.stage(ctx)
	}
	s.Would("take the data from %s", identical)
	return &storageProfile{Source: &armcompute.GalleryArtifactVersionFullSource{ID: &identical}}, nil
}

func (s versionSpec) newVersion(name string) *version {
	v := &version{resource: resource{client: s.client, what: "the image version " + s.versionID(name), slow: true}, name: name}
	v.get = func(ctx context.Context) (*state, error) {
		got, err := s.versions.Get(ctx, s.ResourceGroup, s.gallery, s.name, name, expand(armcompute.ReplicationStatusTypesReplicationStatus))
		v.seen = got.GalleryImageVersion
		return versionState(&v.seen), err
	}
	v.check = func(*state) error {
		if !hasDigest(&v.seen, s.image) {
			return fmt.Errorf("%s holds another image: %w", v.what, errVersionTaken)
		}
		if err := matchRootSize(&v.seen, s.image); err != nil {
			return fmt.Errorf("%s holds this disk, but %w: %w", v.what, err, errVersionTaken)
		}
		return nil
	}
	v.beginPut = func(ctx context.Context, _ bool) (operation, error) {
		return started(s.versions.BeginCreateOrUpdate(ctx, s.ResourceGroup, s.gallery, s.name, name, imageVersion{
			Location: &s.Location,
			Tags:     s.createTags(s.tags),
			Properties: &armcompute.GalleryImageVersionProperties{
				StorageProfile:    v.source,
				PublishingProfile: &armcompute.GalleryImageVersionPublishingProfile{TargetRegions: targetRegions(s.regions)},
				SecurityProfile:   securityProfile(s.image.Certificate),
			},
		}, nil))
	}
	v.beginDelete = func(ctx context.Context) (operation, error) {
		return started(s.versions.BeginDelete(ctx, s.ResourceGroup, s.gallery, s.name, name, nil))
	}
	return v
}

// expand asks for a part of a version that a plain request need not return.
func expand(part armcompute.ReplicationStatusTypes) *armcompute.GalleryImageVersionsClientGetOptions {
	return &armcompute.GalleryImageVersionsClientGetOptions{Expand: &part}
}

func targetRegions(names []string) (regions []*armcompute.TargetRegion) {
	for _, name := range names {
		regions = append(regions, &armcompute.TargetRegion{Name: &name})
	}
	return regions
}

// findUsable returns the version's state if it exists. It deletes a version that has failed in every region.
func (v *version) findUsable(ctx context.Context) (*state, error) {
	s, err := v.waitUntilSettled(ctx)
	if s == nil || err != nil || !s.failed() {
		return s, err
	}
	// A version also fails when one further region does, and machines may depend on the others.
	for _, replica := range value(value(v.seen.Properties).ReplicationStatus).Summary {
		if value(replica.State) == armcompute.ReplicationStateCompleted {
			return s, nil
		}
	}
	if v.Would("replace %s, which has failed", v.what) {
		return s, nil
	}
	return nil, v.delete(ctx)
}

// reuse gives an existing version the regions and tags that it lacks, and takes none away.
func (s versionSpec) reuse(ctx context.Context, v *version) (publishedVersion, error) {
	if err := s.checkKeys(ctx, v); err != nil {
		return publishedVersion{}, err
	}
	size := cmp.Or(sizeGiB(&v.seen), s.image.RootSize.GiB)
	s.WarnOfSmallRoot(v.what, size, s.image.RootSize)

	regions := regionsOf(&v.seen)
	newRegions := slices.DeleteFunc(slices.Clone(s.regions), func(region string) bool { return slices.Contains(regions, region) })
	tags, newTags := mergeTags(v.seen.Tags, s.tags)
	published := publishedVersion{id: s.versionID(v.name), existed: true, regions: append(regions, newRegions...), sizeGiB: size}

	var changes []string
	for _, region := range newRegions {
		changes = append(changes, "the region "+region)
	}
	for _, key := range newTags {
		changes = append(changes, "the tag "+key)
	}
	if versionState(&v.seen).failed() {
		changes = append(changes, "the replicas that failed")
	}
	if changes == nil || s.Would("add %s to %s", strings.Join(changes, ", "), v.what) {
		return published, nil
	}
	profile := value(value(v.seen.Properties).PublishingProfile)
	profile.TargetRegions = append(profile.TargetRegions, targetRegions(newRegions)...)
	update := armcompute.GalleryImageVersionUpdate{
		Tags: tags,
		// The storage profile is required, and empty because the source is gone.
		Properties: &armcompute.GalleryImageVersionProperties{StorageProfile: &storageProfile{}, PublishingProfile: &profile},
	}
	return published, s.task("update the version "+v.name, func() error {
		return s.run(ctx, "update "+v.what, func(ctx context.Context) (operation, error) {
			return started(s.versions.BeginUpdate(ctx, s.ResourceGroup, s.gallery, s.name, v.name, update, nil))
		})
	})
}

// mergeTags returns have with the values of want, and the keys that this changed.
func mergeTags(have map[string]*string, want map[string]string) (merged map[string]*string, changed []string) {
	merged = maps.Clone(have)
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if old, ok := merged[key]; ok && value(old) == want[key] {
			continue
		}
		maps.DeleteFunc(merged, func(other string, _ *string) bool { return strings.EqualFold(other, key) })
		merged[key] = new(want[key])
		changed = append(changed, key)
	}
	return merged, changed
}
