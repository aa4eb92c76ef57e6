package family

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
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
	if !client.IsDeprecated(p.image) {
		if _, err := p.Deprecate(ctx, p.imageID()); err != nil {
			return err
		}
	}
	if client.TaggedState(p.image) != publish.Candidate {
		return nil
	}
	return p.AddTags(ctx, p.imageID(), client.StateTags(publish.Deprecated))
}

// Delete marks the local region first and empties it last, since the next run starts from what it finds there.
func (s *store) Delete(ctx context.Context, image publish.Image) error {
	set, err := s.sets[image.ID].reread(ctx)
	if err != nil {
		return err
	}
	m := client.Mark{Name: image.Name}
	for _, p := range set {
		if isProtected(p.image) {
			return fmt.Errorf("%s in %s has been protected from deregistration", p.id(), p.Name)
		}
		m.Until = max(m.Until, value(value(p.image).CreationDate))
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
				return nil, fmt.Errorf("%s in %s is gone, or no longer has nodebake's tags", p.id(), p.Name)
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

func (p replica) markImage(ctx context.Context, m client.Mark) error {
	if client.IsMarked(p.tags()) {
		return nil
	}
	return p.AddTags(ctx, p.imageID(), map[string]string{markKey(p.image.Tags): m.String()})
}

// unmark undoes markImage for an image that has been promoted, and so is no candidate any more.
func (s replicaSet) unmark(ctx context.Context, m client.Mark) error {
	var errs []error
	for _, p := range s {
		switch {
		case client.IsMarked(p.tags()): // by an earlier run, which may have removed some of the image
		case markKey(p.tags()) == job.RunTag:
			errs = append(errs, p.AddTags(ctx, p.imageID(), map[string]string{job.RunTag: client.Adopted}))
		default:
			errs = append(errs, p.RemoveTags(ctx, p.imageID(), map[string]string{publish.StateTag: m.String()}))
		}
	}
	return errors.Join(errs...)
}

func (p replica) delete(ctx context.Context, m client.Mark, family string) error {
	if p.image == nil {
		return p.DeleteSnapshot(ctx, p.snapshotID())
	}
	if p.snapshot == nil || p.snapshotNeeded {
		return p.Deregister(ctx, p.imageID())
	}
	tags := job.WithTag(client.TagMap(p.snapshot.Tags), markKey(p.snapshot.Tags), m.String())
	client.AddIfRoom(tags, publish.FamilyTag, family)
	if err := p.AddTags(ctx, p.snapshotID(), client.MissingTags(p.snapshot.Tags, tags)); err != nil {
		return err
	}
	if err := p.Deregister(ctx, p.imageID()); err != nil {
		return err
	}
	return p.DeleteSnapshot(ctx, p.snapshotID())
}

// markKey is the state's tag, or the run's if there is no room for another.
func markKey(tags []types.Tag) string {
	if len(tags) >= client.TagLimit && client.TagValue(tags, publish.StateTag) == "" {
		return job.RunTag
	}
	return publish.StateTag
}
