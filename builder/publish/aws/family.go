package aws

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// regionsTag lists, with spaces between them, regions that may have a copy of an AMI. Those copies may name more.
	regionsTag = "nodebake-regions"
	// anyRegion stands for a list that is too long for a tag.
	anyRegion = "any"
)

// familyOf returns the family's tag, or else the name without what defaultName appends.
func familyOf(name string, tags []types.Tag) string {
	if family := tagValue(tags, publish.FamilyTag); family != "" {
		return family
	}
	digest := tagValue(tags, publish.DigestTag)
	for _, suffix := range []string{tagValue(tags, publish.VersionTag), digest[:min(12, len(digest))]} {
		if recipe, ok := strings.CutSuffix(name, "-"+suffix); ok && suffix != "" && recipe != "" {
			return recipe
		}
	}
	return name
}

// regionsOf returns the regions that an AMI names, or nil if its copies could be anywhere.
func regionsOf(image *types.Image) []string {
	names := strings.Fields(tagValue(image.Tags, regionsTag))
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !regionRule.MatchString(name) }) {
		return nil
	}
	return names
}

func joinRegions(names []string) string {
	list := strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " ")
	if len(list) > maxTagValue {
		return anyRegion
	}
	return list
}

// validateTagRoom requires room for the tags that a setting depends on.
func (o Options) validateTagRoom() error {
	switch {
	case o.Candidate:
		return validateCandidateTags(o.Tags)
	case o.Family != "" && len(o.Tags) >= maxTags:
		return validate.Errorf("Tags", "there are %d tags, and with a family AWS has room for %d", len(o.Tags), maxTags-1)
	}
	return nil
}

// inherit takes the family and the state from an AMI that exists, so that publishing it again changes neither.
func (a *ami) inherit(targets []*target) {
	i := slices.IndexFunc(targets, func(t *target) bool { return t.image != nil })
	if i < 0 {
		return
	}
	image := targets[i].image
	a.candidate = isCandidate(image)
	a.retired = isDeprecated(targets[0].image) && taggedState(targets[0].image) != publish.Candidate
	if a.familyOption == "" {
		a.family = tagValue(image.Tags, publish.FamilyTag)
	}
}

// newImageTags are the tags with which an AMI is created.
func (a *ami) newImageTags(t *target) map[string]string {
	tags := t.createTags(a.imageTags(a.candidate), a.name)
	switch {
	case a.candidate && a.retired:
		maps.Copy(tags, stateTag(publish.Deprecated))
	case a.candidate:
		maps.Copy(tags, stateTag(publish.Candidate))
	}
	addIfRoom(tags, publish.FamilyTag, a.family)
	addIfRoom(tags, regionsTag, joinRegions(a.regions))
	if family := familyOf(a.name, tagList(tags)); a.family != "" && family != a.family {
		t.Log.Warn("the tags leave no room for the family, so the AMI is in one of its own", "family", family, "region", t.name)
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
	if named := regionsOf(t.image); named != nil {
		tags[regionsTag] = joinRegions(append(named, a.regions...))
	}
	return t.addTags(ctx, value(t.image.ImageId), missingTags(t.image.Tags, tags))
}
