package image

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

// target is a region that is to have the AMI.
type target struct {
	*region
	encrypt bool
	key     string
	// image is nil until there is one, and so throughout a dry run that would create it.
	image *types.Image
	// failed are the AMIs with this name that earlier runs left in a failed state.
	failed []types.Image
	// deprecateAt is when a deprecation that this run has asked for takes effect.
	deprecateAt time.Time
}

// inParallel calls step in all the regions at once. A dry run takes them in turn, to keep its plan in order.
func inParallel(ctx context.Context, targets []*target, step func(context.Context, *target) error) error {
	group, ctx := errgroup.WithContext(ctx)
	if len(targets) > 0 && targets[0].DryRun {
		group.SetLimit(1)
	}
	for _, t := range targets {
		group.Go(func() error { return step(ctx, t) })
	}
	return group.Wait()
}

// findExisting sets t.image and t.failed from the AMIs that already have the name. It changes nothing in AWS.
func (a *ami) findExisting(ctx context.Context, t *target) error {
	images, err := t.AccountImages(ctx, client.Filter("name", a.name))
	if err != nil {
		return err
	}
	t.image, t.failed = nil, nil
	for _, image := range images {
		id, digest := value(image.ImageId), client.TagValue(image.Tags, publish.DigestTag)
		family := client.TagValue(image.Tags, publish.FamilyTag)
		switch {
		case digest == "":
			return a.nameTaken(t, id, "nodebake did not publish")
		case digest != a.Digest:
			return a.nameTaken(t, id, fmt.Sprintf("holds another disk (%.12s, not %.12s)", digest, a.Digest))
		case client.IsMarked(image.Tags):
			return a.nameTaken(t, id, client.BeingDeleted)
		case a.familyOption != "" && family != "" && family != a.familyOption:
			return a.nameTaken(t, id, "holds this disk, but is in the family "+family)
		case image.State == types.ImageStateDisabled:
			return a.nameTaken(t, id, "is disabled and would have to be enabled first")
		case image.State == types.ImageStateFailed || image.State == types.ImageStateError:
			t.failed = append(t.failed, image)
		case t.image == nil:
			t.image = &image
		}
	}
	return nil
}

func (a *ami) nameTaken(t *target, id, reason string) error {
	return fmt.Errorf("the name %s is taken in %s by %s, which %s; choose another name or version", a.name, t.Name, id, reason)
}

// reuseExisting removes the failed AMIs that findExisting found, and adopts the good one if it matches the options.
func (a *ami) reuseExisting(ctx context.Context, t *target) (err error) {
	for _, image := range t.failed {
		if t.Would("remove the failed AMI %s in %s", value(image.ImageId), t.Name) {
			continue
		}
		if err := t.deleteImageAndSnapshot(ctx, &image); err != nil {
			return err
		}
	}
	if t.image == nil || t.DryRun && t.image.State != types.ImageStateAvailable {
		return nil
	}
	id := value(t.image.ImageId)
	if t.image, err = t.waitForImage(ctx, id); err != nil {
		return err
	}
	if err := a.RootSize.Match(client.RootGiB(t.image)); err != nil {
		return a.nameTaken(t, id, "holds this disk, but "+err.Error())
	}
	t.WarnOfSmallRoot(id+" in "+t.Name, client.RootGiB(t.image), a.RootSize)
	if t.encrypt {
		snapshot, err := t.waitForSnapshot(ctx, client.RootSnapshot(t.image))
		if err != nil {
			return err
		}
		if err := t.checkEncryption(snapshot); err != nil {
			return a.nameTaken(t, id, "holds this disk, but "+err.Error())
		}
	}
	if err := t.checkUEFIData(ctx, id, a.uefiData); err != nil {
		return err
	}
	return t.Adopt(ctx, id, t.image.Tags)
}

// ensureTags adds the tags that the AMI and its snapshot lack.
func (a *ami) ensureTags(ctx context.Context, t *target) error {
	if t.image == nil || t.image.State != types.ImageStateAvailable {
		return nil
	}
	imageID, snapshotID := value(t.image.ImageId), client.RootSnapshot(t.image)
	if err := t.AddTags(ctx, imageID, client.MissingTags(t.image.Tags, a.imageTags(client.IsCandidate(t.image)))); err != nil {
		return err
	}
	snapshot, err := t.waitForSnapshot(ctx, snapshotID)
	if err != nil {
		return err
	}
	tags := client.MissingTags(snapshot.Tags, a.tags)
	if len(tags) == 0 {
		return nil
	}
	users, err := t.ImagesOn(ctx, snapshotID)
	if err != nil {
		return err
	}
	// A snapshot that also serves another AMI keeps the values that it has.
	if slices.ContainsFunc(users, func(i types.Image) bool { return value(i.ImageId) != imageID }) {
		for key := range client.TagMap(snapshot.Tags) {
			delete(tags, key)
		}
	}
	return t.AddTags(ctx, snapshotID, tags)
}

// checkEncryption returns an error if a snapshot is not encrypted as the options ask.
func (t *target) checkEncryption(s *types.Snapshot) error {
	switch {
	case t.encrypt && !value(s.Encrypted):
		return errors.New("it is not encrypted")
	case t.key != "" && value(s.KmsKeyId) != t.key:
		return fmt.Errorf("it is encrypted with another key, %s", value(s.KmsKeyId))
	}
	return nil
}

// encrypted is the Encrypted field of a request. An account that encrypts by default would reject false.
func (t *target) encrypted() *bool {
	if t.encrypt {
		return new(true)
	}
	return nil
}
