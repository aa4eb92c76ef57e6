package azure

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish"
)

// Deprecate sets no end-of-life date: Azure never removes one, so a later promotion could not undo it.
func (s *store) Deprecate(ctx context.Context, image publish.Image) error {
	v := s.definition(image.Family).version(image.Version)
	return v.update(ctx, func(seen *imageVersion) (bool, error) {
		if err := v.checkRetirable(ctx, image); err != nil {
			return false, err
		}
		excluded, tagged := setExcluded(seen, true), setState(seen, publish.Deprecated)
		return excluded || tagged, nil
	})
}

// Delete leaves it to the gallery whether the deletion is soft.
func (s *store) Delete(ctx context.Context, image publish.Image) error {
	v := s.definition(image.Family).version(image.Version)
	return v.modify(ctx, "delete "+v.what, func(found *state) (begin, error) {
		if found == nil {
			return nil, nil
		}
		// Only the version leads to its source, so that goes first.
		if tag(found.tags, publish.DigestTag) == image.Digest {
			if err := v.deleteSource(ctx); err != nil {
				return nil, err
			}
		}
		return v.beginDelete, v.checkRetirable(ctx, image)
	})
}

// checkRetirable requires that a version which has just been read is still the listed image, and is not the latest.
func (v *version) checkRetirable(ctx context.Context, image publish.Image) error {
	f, err := v.parent.readFamily(ctx)
	if err != nil {
		return err
	}
	switch i := f.index(v.name); {
	case i < 0 || tag(f[i].Tags, publish.DigestTag) != image.Digest:
		return fmt.Errorf("%s is no longer the image that was listed", v.what)
	case f.isPromoted(f[i]):
		return fmt.Errorf("%s has been promoted since it was listed", v.what)
	}
	return nil
}

// deleteSource removes the staging disk and managed image that the version was made from, if its run left them.
func (v *version) deleteSource(ctx context.Context) error {
	storage := value(value(v.seen.Properties).StorageProfile)
	source := cmp.Or(value(value(storage.Source).ID), value(value(value(storage.OSDiskImage).Source).ID))
	name := path.Base(source)
	isHere := strings.EqualFold(source, v.id(diskKind, name)) || strings.EqualFold(source, v.id(managedImageKind, name))
	if !isHere || !strings.HasPrefix(name, stagingPrefix) {
		return nil
	}
	d := v.newDisk(name, armcompute.Disk{})
	if s, err := d.find(ctx); s == nil || !isStagingDisk(&d.seen) {
		return err
	}
	return d.deleteStaged(ctx)
}
