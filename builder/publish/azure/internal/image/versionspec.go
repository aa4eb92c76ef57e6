package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

var errVersionTaken = errors.New("choose another version")

// versionSpec is the gallery image version that a run is to end with.
type versionSpec struct {
	gallery.Definition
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
	existing, err := findUsable(ctx, v)
	if err != nil {
		return publishedVersion{}, err
	}
	if existing != nil {
		return s.reuse(ctx, v)
	}
	if s.softDelete && isSoftDeleted(ctx, s.Definition, name) {
		return publishedVersion{}, fmt.Errorf("%s has been deleted, and the gallery's soft delete still keeps it: %w", v.What, errVersionTaken)
	}
	source, err := s.findSource(ctx, name, stager)
	if err != nil {
		return publishedVersion{}, err
	}
	v.BeginPut = func(ctx context.Context, _ bool) (client.Operation, error) {
		return client.Started(s.Versions.BeginCreateOrUpdate(ctx, s.Group, s.Gallery, s.Name, name, s.request(source), nil))
	}
	err = s.Step("create the version "+name, func() error {
		existing, err = v.Ensure(ctx)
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
	return publishedVersion{id: s.VersionID(name), candidate: s.candidate, regions: s.regions}, nil
}

// findSource returns where Azure can read the image, which is uploaded unless the gallery has it or this run has staged it.
func (s versionSpec) findSource(ctx context.Context, name string, stager *stager) (*gallery.StorageProfile, error) {
	if stager.staged != nil {
		return stager.staged, nil
	}
	identical, err := findIdentical(ctx, s.Definition, s.image, s.VersionID(name))
	if err != nil {
		return nil, err
	}
	if identical == "" {
		return stager.stage(ctx)
	}
	s.Would("take the data from %s", identical)
	return &gallery.StorageProfile{Source: &armcompute.GalleryArtifactVersionFullSource{ID: &identical}}, nil
}

func (s versionSpec) newVersion(name string) *gallery.Version {
	v := s.Version(name)
	v.Check = func(*client.State) error {
		if !hasDigest(&v.Seen, s.image) {
			return fmt.Errorf("%s holds another image: %w", v.What, errVersionTaken)
		}
		if err := matchRootSize(&v.Seen, s.image); err != nil {
			return fmt.Errorf("%s holds this disk, but %w: %w", v.What, err, errVersionTaken)
		}
		return nil
	}
	return v
}

// request is the body that creates the version.
func (s versionSpec) request(source *gallery.StorageProfile) gallery.ImageVersion {
	want := gallery.ImageVersion{
		Location: &s.Location,
		Tags:     s.CreateTags(s.tags),
		Properties: &armcompute.GalleryImageVersionProperties{
			StorageProfile:    source,
			PublishingProfile: &armcompute.GalleryImageVersionPublishingProfile{TargetRegions: s.targets(s.regions)},
			SecurityProfile:   securityProfile(s.image.Certificate),
		},
	}
	if s.candidate {
		gallery.SetExcluded(&want, true)
		gallery.SetState(&want, publish.Candidate)
	}
	return want
}

// findUsable returns the version's state if it exists. It deletes a version that has failed in every region.
func findUsable(ctx context.Context, v *gallery.Version) (*client.State, error) {
	s, err := v.WaitUntilSettled(ctx)
	if s == nil || err != nil || !s.Failed() {
		return s, err
	}
	// A version also fails when one further region does, and machines may depend on the others.
	if gallery.ReadyRegions(&v.Seen) != nil || v.Would("replace %s, which has failed", v.What) {
		return s, nil
	}
	return nil, v.Delete(ctx)
}

// reuse gives an existing version the regions, replicas and tags that it lacks. It never changes what is latest.
func (s versionSpec) reuse(ctx context.Context, v *gallery.Version) (publishedVersion, error) {
	if err := s.checkKeys(ctx, v); err != nil {
		return publishedVersion{}, err
	}
	size := cmp.Or(gallery.SizeGiB(&v.Seen), s.image.RootSize.GiB)
	s.WarnOfSmallRoot(v.What, size, s.image.RootSize)

	changes, err := s.addMissing(&v.Seen)
	if err != nil {
		return publishedVersion{}, err
	}
	if changes != nil && !s.Would("add %s to %s", strings.Join(changes, ", "), v.What) {
		err = s.Step("update the version "+v.Name, func() error {
			return v.Update(ctx, func(seen *gallery.ImageVersion) (bool, error) {
				changes, err := s.addMissing(seen)
				return changes != nil, err
			})
		})
		if err != nil {
			return publishedVersion{}, err
		}
	}
	candidate := gallery.StateOf(&v.Seen) == publish.Candidate
	if gallery.IsExcluded(&v.Seen) && !candidate {
		s.Log.Warn("the version has been rolled back or retired, and stays excluded from latest until it is promoted", "version", v.Name)
	}
	return publishedVersion{id: s.VersionID(v.Name), existed: true, candidate: candidate, regions: gallery.RegionsOf(&v.Seen), sizeGiB: size}, nil
}

// addMissing edits a version, and describes each change.
func (s versionSpec) addMissing(v *gallery.ImageVersion) (changes []string, err error) {
	excluded := gallery.IsExcluded(v)
	if changes, err = s.applyTo(v); err != nil {
		return nil, err
	}
	if excluded { // perhaps only by each region's own setting, which a new region lacks
		gallery.SetExcluded(v, true)
	}
	var newTags []string
	v.Tags, newTags = gallery.MergeTags(v.Tags, s.tags)
	for _, key := range newTags {
		changes = append(changes, "the tag "+key)
	}
	if gallery.VersionState(v).Failed() {
		changes = append(changes, "the replicas that failed")
	}
	return changes, nil
}
