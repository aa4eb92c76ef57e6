package gce

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/api/cloudresourcemanager/v1"
	"google.golang.org/api/compute/v1"

	"github.com/nodebake/nodebake/builder/publish"
)

// store implements catalog.Store.
type store struct {
	*client
	manager *cloudresourcemanager.Service
	usedIn  []string
	// listed and latest are what Images read last, by the images' names and by family.
	listed, latest map[string]*compute.Image
	// members has those in each image's own IAM policy. Retire lists again and again, and each policy takes a request.
	members map[uint64][]string
}

func (s *store) Images(ctx context.Context, family string, usage bool) ([]publish.Image, error) {
	all, err := s.listImages(ctx, "list the images", "")
	if err != nil {
		return nil, err
	}
	s.listed, s.latest = map[string]*compute.Image{}, map[string]*compute.Image{}
	var images []publish.Image
	for _, i := range all {
		if !isOurs(i) || family != "" && listedFamily(i) != family {
			continue
		}
		image, err := s.describe(ctx, i)
		if err != nil {
			return nil, err
		}
		s.listed[i.Name] = i
		images = append(images, image)
	}
	if !usage || len(images) == 0 {
		return images, nil
	}
	if err := s.addSharing(ctx, images); err != nil {
		return nil, err
	}
	// This comes last, since it is the first to go out of date.
	if err := s.addUsage(ctx, images); err != nil {
		return nil, err
	}
	s.addFallbacks(images)
	return images, nil
}

func (s *store) describe(ctx context.Context, i *compute.Image) (publish.Image, error) {
	if _, known := s.latest[i.Family]; !known {
		latest, err := s.findLatest(ctx, i.Family)
		if err != nil {
			return publish.Image{}, err
		}
		s.latest[i.Family] = latest
	}
	created, err := createdAt(i)
	return publish.Image{
		ID: imageLink(s.project, i.Name), Name: i.Name, Family: listedFamily(i), Arch: archOf(i),
		Version: strings.ReplaceAll(i.Labels[publish.VersionTag], "-", "."), Digest: i.Labels[publish.DigestTag],
		Created: created, State: stateOf(i, s.latest[i.Family]),
	}, err
}

func (s *store) Deprecate(ctx context.Context, image publish.Image) error {
	i := s.listed[image.Name]
	check := func(ctx context.Context) error {
		now, err := s.reread(ctx, image)
		if now != nil && isObsolete(now) {
			return fmt.Errorf("%w: it is now marked %s", errChanged, now.Deprecated.State)
		}
		return err
	}
	return ignoreNotFound(s.do(ctx, "deprecate the image", guarded(check, s.deprecate(i, s.latest[i.Family]))))
}

func (s *store) Delete(ctx context.Context, image publish.Image) error {
	i := s.listed[image.Name]
	check := func(ctx context.Context) error {
		members, err := s.imageMembers(ctx, i)
		if err != nil {
			return err
		}
		if added := without(members, image.SharedWith); len(added) > 0 {
			return fmt.Errorf("%w: it is now shared with %s", errChanged, added[0])
		}
		_, err = s.reread(ctx, image)
		return err
	}
	return ignoreNotFound(s.do(ctx, "delete the image", guarded(check, s.deleteImage(idOf(i)))))
}

// reread returns a listed image as it is now, or nil if it is gone. It fails if the plan for the image may no longer hold.
func (s *store) reread(ctx context.Context, image publish.Image) (*compute.Image, error) {
	if err := s.awaitImageChanges(ctx); err != nil {
		return nil, err
	}
	now, err := s.findImage(ctx, s.listed[image.Name])
	if now == nil {
		return nil, err
	}
	if !isOurs(now) {
		return nil, fmt.Errorf("%w: it no longer has the label %s", errChanged, publish.DigestTag)
	}
	latest, err := s.findLatest(ctx, now.Family)
	if err != nil {
		return nil, err
	}
	// A promotion that is under way shows too: it begins by making the image available.
	if state := stateOf(now, latest); state != image.State && state != publish.Deprecated && state != publish.Deleting {
		return nil, fmt.Errorf("%w: it was %s, and is now %s", errChanged, image.State, state)
	}
	return now, nil
}
