package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

func (s *store) Deprecate(ctx context.Context, image publish.Image) error {
	set, err := s.sets[image.ID].reread(ctx)
	if err != nil {
		return err
	}
	if err := set.checkNotPromoted(ctx); err != nil {
		return err
	}
	for _, p := range set {
		if err := p.retire(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p replica) retire(ctx context.Context) error {
	if !p.isAvailable() {
		return nil
	}
	if !isDeprecated(p.image) {
		if _, err := p.deprecate(ctx, p.imageID()); err != nil {
			return err
		}
	}
	if taggedState(p.image) != publish.Candidate {
		return nil
	}
	return p.addTags(ctx, p.imageID(), stateTag(publish.Deprecated))
}

// Delete marks the local region first and empties it last, since the next run starts from what it finds there.
func (s *store) Delete(ctx context.Context, image publish.Image) error {
	set, err := s.sets[image.ID].reread(ctx)
	if err != nil {
		return err
	}
	m := mark{name: image.Name}
	for _, p := range set {
		if isProtected(p.image) {
			return fmt.Errorf("%s in %s has been protected from deregistration", p.id(), p.name)
		}
		m.until = max(m.until, value(value(p.image).CreationDate))
	}
	if err := set.checkNotPromoted(ctx); err != nil {
		return err
	}
	for _, p := range set {
		if err := p.markImage(ctx, m); err != nil {
			return err
		}
	}
	// Promote writes the parameter and then looks for the mark, so at least one of two parallel runs sees the other.
	err = set.checkNotPromoted(ctx)
	if errors.Is(err, errPromoted) {
		return errors.Join(err, set.unmark(ctx, m))
	}
	if err != nil {
		return err
	}
	for _, p := range slices.Backward(set) {
		if err := p.delete(ctx, m, image.Family); err != nil {
			return err
		}
	}
	return nil
}

// reread returns the replicas as they are now. It fails unless each is still there and nodebake's.
func (s replicaSet) reread(ctx context.Context) (fresh replicaSet, err error) {
	for _, here := range byRegion(s) {
		now, err := here[0].replicas(ctx)
		if err != nil {
			return nil, err
		}
		for _, p := range here {
			i := slices.IndexFunc(now, func(other replica) bool { return other.id() == p.id() && other.identity() == p.identity() })
			if i < 0 {
				return nil, fmt.Errorf("%s in %s is gone, or no longer has nodebake's tags", p.id(), p.name)
			}
			fresh = append(fresh, now[i])
		}
	}
	return fresh, nil
}

var errPromoted = errors.New("it has just been promoted")

func (s replicaSet) checkNotPromoted(ctx context.Context) error {
	promoted, err := findPromoted(ctx, s)
	if parameters := promoted.to(s); len(parameters) > 0 {
		return fmt.Errorf("%w: %s points at it", errPromoted, parameters[0])
	}
	return err
}

func (p replica) markImage(ctx context.Context, m mark) error {
	if isMarked(p.tags()) {
		return nil
	}
	return p.addTags(ctx, p.imageID(), map[string]string{markKey(p.image.Tags): m.String()})
}

// unmark undoes markImage for an image that has been promoted, and so is no candidate any more.
func (s replicaSet) unmark(ctx context.Context, m mark) error {
	var errs []error
	for _, p := range s {
		switch {
		case isMarked(p.tags()): // by an earlier run, which may have removed some of the image
		case markKey(p.tags()) == job.RunTag:
			errs = append(errs, p.addTags(ctx, p.imageID(), map[string]string{job.RunTag: adopted}))
		default:
			errs = append(errs, p.removeTags(ctx, p.imageID(), map[string]string{publish.StateTag: m.String()}))
		}
	}
	return errors.Join(errs...)
}

func (p replica) delete(ctx context.Context, m mark, family string) error {
	if p.image == nil {
		return p.deleteSnapshot(ctx, p.snapshotID())
	}
	if p.snapshot == nil || p.snapshotNeeded {
		return p.deregister(ctx, p.imageID())
	}
	tags := job.WithTag(tagMap(p.snapshot.Tags), markKey(p.snapshot.Tags), m.String())
	addIfRoom(tags, publish.FamilyTag, family)
	if err := p.addTags(ctx, p.snapshotID(), missingTags(p.snapshot.Tags, tags)); err != nil {
		return err
	}
	if err := p.deregister(ctx, p.imageID()); err != nil {
		return err
	}
	return p.deleteSnapshot(ctx, p.snapshotID())
}
