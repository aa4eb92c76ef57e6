package aws

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodebake/nodebake/builder/internal/format"
	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

const gib = 1 << 30

// Publish creates an AMI from an image file of any format. If it fails it removes what
// it has created, or returns a *publish.LeftoverError.
func Publish(ctx context.Context, imageFile string, o Options) (*publish.Result, error) {
	targets, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	s := targets[0].session
	image, err := s.OpenImage(ctx, imageFile, gib, o.Options)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	parent := parentSource{id: o.Parent, path: o.ParentImage}
	if parent.path != "" {
		file, err := format.Open(ctx, parent.path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if parent.disk, err = file.Pad(gib); err != nil {
			return nil, fmt.Errorf("%s: %w", parent.path, err)
		}
	}
	if err := s.loadCredentials(ctx); err != nil {
		return nil, err
	}
	if image.Digest, err = s.Digest(ctx, image.Disk); err != nil {
		return nil, err
	}
	result, err := publishImage(ctx, targets, image, parent, o)
	return result, s.Finish(ctx, err)
}

// connect validates the options, and returns the regions that get the image, the home region first. It makes no request.
func connect(ctx context.Context, o Options) ([]*target, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	s, err := newSession(ctx, job.New(o.Common), o.Account)
	if err != nil {
		return nil, err
	}
	return o.targets(s)
}

// ami is what every region is to have.
type ami struct {
	*job.Image
	name string
	// tags are the user's, with the digest and the version.
	tags map[string]string
	// familyOption is empty unless the user has named the family.
	familyOption string
	// family and candidate are as the options ask, until inherit finds an AMI that exists.
	family    string
	candidate bool
	// retired says that the home region's AMI has been retired.
	retired bool
	regions []string
	// uefiData is the variable store of a signed image.
	uefiData string
}

// snapshotGiB is the size of the AMI's snapshot, which does not depend on the root size.
func (a *ami) snapshotGiB() int32 { return int32((a.Disk.Size + gib - 1) / gib) }

func publishImage(ctx context.Context, targets []*target, image *job.Image, parent parentSource, o Options) (*publish.Result, error) {
	home := targets[0]
	uefiData, err := uefiDataFor(image.Certificate)
	if err != nil {
		return nil, err
	}
	want := &ami{
		Image: image, name: cmp.Or(o.Name, defaultName(image.Name, o.Version, image.Digest)),
		tags: home.ImageTags(image.Digest, o.Version), uefiData: uefiData,
		familyOption: o.Family, family: cmp.Or(o.Family, image.Name), candidate: o.Candidate,
	}
	for _, t := range targets {
		want.regions = append(want.regions, t.name)
	}

	uploaded, err := want.ensure(ctx, targets, parent, newSharing(o, targets))
	if err != nil {
		return nil, err
	}
	result := home.NewResult(cloudName, want.name, image)
	for _, t := range targets {
		region := publish.Region{Name: t.name, ID: value(value(t.image).ImageId), Snapshot: rootSnapshot(t.image)}
		result.Regions = append(result.Regions, region)
	}
	result.ID, result.Uploaded = result.Regions[0].ID, uploaded
	result.Existed = home.image != nil && !home.owns(home.image.Tags)
	result.Candidate = want.candidate
	result.RootSizeGiB = cmp.Or(rootGiB(home.image), result.RootSizeGiB)
	return result, nil
}

// ensure gives every region the AMI, and returns the number of bytes uploaded.
func (a *ami) ensure(ctx context.Context, targets []*target, parent parentSource, share sharing) (int64, error) {
	home, copies := targets[0], targets[1:]
	// A name that is taken in any region is found before a byte is sent.
	if err := inParallel(ctx, targets, a.findExisting); err != nil {
		return 0, err
	}
	if err := inParallel(ctx, targets, a.reuseExisting); err != nil {
		return 0, err
	}
	a.inherit(targets)
	uploaded, err := a.ensureHome(ctx, home, parent, share)
	if err != nil {
		return 0, err
	}
	a.inherit(targets) // a parallel run may have registered the AMI
	if err := a.hide(ctx, home); err != nil {
		return 0, err
	}
	// The AMIs name the regions before those get copies, so that a killed run leaves none that cannot be found.
	if err := inParallel(ctx, targets, a.ensureFamilyAndRegions); err != nil {
		return 0, err
	}
	copyFromHome := func(ctx context.Context, t *target) error {
		if err := a.ensureCopy(ctx, t, home); err != nil {
			return err
		}
		return a.hide(ctx, t)
	}
	if err := inParallel(ctx, copies, copyFromHome); err != nil {
		return 0, err
	}
	if err := inParallel(ctx, targets, a.ensureTags); err != nil {
		return 0, err
	}
	// Sharing is last, so that no other account sees an image that is then removed.
	return uploaded, inParallel(ctx, targets, share.grant)
}
