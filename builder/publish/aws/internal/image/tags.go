package image

import (
	"context"
	"maps"
	"slices"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

// inherit takes the family and the state from an AMI that exists, so that publishing it again changes neither.
func (a *ami) inherit(targets []*target) {
	i := slices.IndexFunc(targets, func(t *target) bool { return t.image != nil })
	if i < 0 {
		return
	}
	image := targets[i].image
	a.candidate = client.IsCandidate(image)
	a.retired = client.IsDeprecated(targets[0].image) && client.TaggedState(targets[0].image) != publish.Candidate
	if a.familyOption == "" {
		a.family = client.TagValue(image.Tags, publish.FamilyTag)
	}
}

// newImageTags are the tags with which an AMI is created.
func (a *ami) newImageTags(t *target) map[string]string {
	tags := t.CreateTags(a.imageTags(a.candidate), a.name)
	switch {
	case a.candidate && a.retired:
		maps.Copy(tags, client.StateTags(publish.Deprecated))
	case a.candidate:
		maps.Copy(tags, client.StateTags(publish.Candidate))
	}
	client.AddIfRoom(tags, publish.FamilyTag, a.family)
	client.AddIfRoom(tags, client.RegionsTag, client.JoinRegions(a.regions))
	if family := client.FamilyOf(a.name, client.TagList(tags)); a.family != "" && family != a.family {
		t.Log.Warn("the tags leave no room for the family, so the AMI is in one of its own", "family", family, "region", t.Name)
	}
	return tags
}

// ensureFamilyAndRegions updates those tags of an AMI that exists. One that names
// no regions stays so, since it may have copies of which this run knows nothing.
func (a *ami) ensureFamilyAndRegions(ctx context.Context, t *target) error {
	if t.image == nil {
		return nil
	}
	tags := map[string]string{}
	if a.familyOption != "" {
		tags[publish.FamilyTag] = a.familyOption
	}
	if named := client.RegionsOf(t.image); named != nil {
		tags[client.RegionsTag] = client.JoinRegions(append(named, a.regions...))
	}
	return t.AddTags(ctx, value(t.image.ImageId), client.MissingTags(t.image.Tags, tags))
}
