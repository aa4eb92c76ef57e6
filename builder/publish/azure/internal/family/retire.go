package family

import (
	"context"
	"fmt"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/client"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/gallery"
	"github.com/nodebake/nodebake/builder/publish/azure/internal/image"
)

// Deprecate sets no end-of-life date: Azure never removes one, so a later promotion could not undo it.
func (s *store) Deprecate(ctx context.Context, listed publish.Image) error {
	v := s.definition(listed.Family).Version(listed.Version)
	return v.Update(ctx, func(seen *gallery.ImageVersion) (bool, error) {
		if err := checkRetirable(ctx, v, listed); err != nil {
			return false, err
		}
		excluded, tagged := gallery.SetExcluded(seen, true), gallery.SetState(seen, publish.Deprecated)
		return excluded || tagged, nil
	})
}

// Delete leaves it to the gallery whether the deletion is soft.
func (s *store) Delete(ctx context.Context, listed publish.Image) error {
	v := s.definition(listed.Family).Version(listed.Version)
	return v.Modify(ctx, "delete "+v.What, func(found *client.State) (client.Begin, error) {
		if found == nil {
			return nil, nil
		}
		// Only the version leads to its source, so that goes first.
		if client.Tag(found.Tags, publish.DigestTag) == listed.Digest {
			if err := image.DeleteSource(ctx, v); err != nil {
				return nil, err
			}
		}
		return v.BeginDelete, checkRetirable(ctx, v, listed)
	})
}

// checkRetirable requires that a version which has just been read is still the listed image, and is not the latest.
func checkRetirable(ctx context.Context, v *gallery.Version, listed publish.Image) error {
	f, err := v.Parent.ReadFamily(ctx)
	if err != nil {
		return err
	}
	switch i := f.Index(v.Name); {
	case i < 0 || client.Tag(f[i].Tags, publish.DigestTag) != listed.Digest:
		return fmt.Errorf("%s is no longer the image that was listed", v.What)
	case f.IsPromoted(f[i]):
		return fmt.Errorf("%s has been promoted since it was listed", v.What)
	}
	return nil
}
