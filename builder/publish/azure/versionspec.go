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

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

var errVersionTaken = errors.New("choose another version")

type storageProfile = armcompute.GalleryImageVersionStorageProfile

// versionSpec is the gallery image version that a run is to end with.
type versionSpec struct {
	definition
	replication
	image *job.Image
	tags  map[string]string
	// candidate applies only to a version that this run creates.
	candidate bool
	// fixedName says that the user chose the version's number.
	fixedName bool
	// softDelete says that the gallery keeps deleted versions.
	softDelete bool
}

// publishedVersion is a version that is ready.
type publishedVersion struct {
	id                 string
	existed, candidate bool
	regions            []string
	// sizeGiB is set if the version existed.
	sizeGiB int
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
	if s.softDelete && s.isSoftDeleted(ctx, name) {
		return publishedVersion{}, fmt.Errorf("%s has been deleted, and the gallery's soft delete still keeps it: %w", v.what, errVersionTaken)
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
	if s.candidate {
		s.Would("exclude it from latest until it is promoted")
	}
	return publishedVersion{id: s.versionID(name), candidate: s.candidate, regions: s.regions}, nil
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
	v := s.version(name)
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
		want := imageVersion{
			Location: &s.Location,
			Tags:     s.createTags(s.tags),
			Properties: &armcompute.GalleryImageVersionProperties{
				StorageProfile:    v.source,
				PublishingProfile: &armcompute.GalleryImageVersionPublishingProfile{TargetRegions: s.targets(s.regions)},
				SecurityProfile:   securityProfile(s.image.Certificate),
			},
		}
		if s.candidate {
			setExcluded(&want, true)
			setState(&want, publish.Candidate)
		}
		return started(s.versions.BeginCreateOrUpdate(ctx, s.group, s.gallery, s.name, name, want, nil))
	}
	return v
}

// findUsable returns the version's state if it exists. It deletes a version that has failed in every region.
func (v *version) findUsable(ctx context.Context) (*state, error) {
	s, err := v.waitUntilSettled(ctx)
	if s == nil || err != nil || !s.failed() {
		return s, err
	}
	// A version also fails when one further region does, and machines may depend on the others.
	if readyRegions(&v.seen) != nil || v.Would("replace %s, which has failed", v.what) {
		return s, nil
	}
	return nil, v.delete(ctx)
}

// reuse gives an existing version the regions, replicas and tags that it lacks. It never changes what is latest.
func (s versionSpec) reuse(ctx context.Context, v *version) (publishedVersion, error) {
	if err := s.checkKeys(ctx, v); err != nil {
		return publishedVersion{}, err
	}
	size := cmp.Or(sizeGiB(&v.seen), s.image.RootSize.GiB)
	s.WarnOfSmallRoot(v.what, size, s.image.RootSize)

	changes, err := s.addMissing(&v.seen)
	if err != nil {
		return publishedVersion{}, err
	}
	if changes != nil && !s.Would("add %s to %s", strings.Join(changes, ", "), v.what) {
		err = s.task("update the version "+v.name, func() error {
			return v.update(ctx, func(seen *imageVersion) (bool, error) {
				changes, err := s.addMissing(seen)
				return changes != nil, err
			})
		})
		if err != nil {
			return publishedVersion{}, err
		}
	}
	candidate := stateOf(&v.seen) == publish.Candidate
	if isExcluded(&v.seen) && !candidate {
		s.Log.Warn("the version has been rolled back or retired, and stays excluded from latest until it is promoted", "version", v.name)
	}
	return publishedVersion{id: s.versionID(v.name), existed: true, candidate: candidate, regions: regionsOf(&v.seen), sizeGiB: size}, nil
}

// addMissing edits a version, and describes each change.
func (s versionSpec) addMissing(v *imageVersion) (changes []string, err error) {
	excluded := isExcluded(v)
	if changes, err = s.applyTo(v); err != nil {
		return nil, err
	}
	if excluded { // perhaps only by each region's own setting, which a new region lacks
		setExcluded(v, true)
	}
	var newTags []string
	v.Tags, newTags = mergeTags(v.Tags, s.tags)
	for _, key := range newTags {
		changes = append(changes, "the tag "+key)
	}
	if versionState(v).failed() {
		changes = append(changes, "the replicas that failed")
	}
	return changes, nil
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
