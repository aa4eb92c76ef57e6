package aws

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// heldPrefix starts the keys of the user's tags on a candidate, so that no selector matches them. Its
	// snapshot could not hold them instead: that may serve other AMIs, which have other tags.
	heldPrefix = "nodebake-tag:"
	// maxCandidateTags leaves room for the family, the regions and the state. Promotion uses the state's room to rename the others.
	maxCandidateTags = maxTags - 3
)

func stateTag(state publish.State) map[string]string {
	return map[string]string{publish.StateTag: string(state)}
}

func taggedState(image *types.Image) publish.State {
	return publish.State(tagValue(value(image).Tags, publish.StateTag))
}

// isCandidate includes one that has been retired. EC2 has it as deprecated all along, so only its tag tells that.
func isCandidate(image *types.Image) bool {
	return taggedState(image) == publish.Candidate || taggedState(image) == publish.Deprecated
}

func validateCandidateTags(tags map[string]string) error {
	if len(tags) > maxCandidateTags {
		return validate.Errorf("Tags", "there are %d tags, and a candidate has room for %d", len(tags), maxCandidateTags)
	}
	for key := range tags {
		if most := maxTagKey - len(heldPrefix); utf8.RuneCountInString(key) > most {
			return validate.Errorf("Tags", "the tag %q needs a key of at most %d characters on a candidate", key, most)
		}
	}
	return nil
}

// imageTags returns a.tags as an AMI has them.
func (a *ami) imageTags(candidate bool) map[string]string {
	tags := map[string]string{}
	for key, v := range a.tags {
		if candidate && key != publish.DigestTag && key != publish.VersionTag {
			key = heldPrefix + key
		}
		tags[key] = v
	}
	return tags
}

// hide deprecates a candidate, which ranks it last for a selector that matches its name.
func (a *ami) hide(ctx context.Context, t *target) (err error) {
	candidate := isCandidate(t.image) || t.image == nil && a.candidate
	hidden := isDeprecated(t.image) || !t.deprecateAt.IsZero()
	if !candidate || hidden || t.Would("deprecate the candidate in %s until it is promoted", t.name) {
		return nil
	}
	t.deprecateAt, err = t.deprecate(ctx, value(t.image.ImageId))
	return err
}

// reveal makes an AMI current: neither a candidate nor deprecated, and with the user's tags.
func (r *region) reveal(ctx context.Context, image *types.Image) error {
	id := value(image.ImageId)
	// The state goes first, or publishing again after a killed run would deprecate the promoted AMI.
	if isCandidate(image) && !r.Would("remove the tag %s of %s in %s", publish.StateTag, id, r.name) {
		if err := r.removeTags(ctx, id, stateTag(taggedState(image))); err != nil {
			return err
		}
	}
	if err := r.undeprecate(ctx, image); err != nil {
		return err
	}
	return r.releaseTags(ctx, image)
}

// releaseTags gives the held tags their real keys, as many at a time as there is room for.
func (r *region) releaseTags(ctx context.Context, image *types.Image) error {
	id, tags := value(image.ImageId), tagMap(image.Tags)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(tags)), func(key string) bool { return !strings.HasPrefix(key, heldPrefix) })
	if len(keys) == 0 || r.Would("give %s in %s the tags that were held back", id, r.name) {
		return nil
	}
	for batch := range slices.Chunk(keys, max(1, tagLimit-len(tags))) {
		held, released := map[string]string{}, map[string]string{}
		for _, key := range batch {
			held[key], released[strings.TrimPrefix(key, heldPrefix)] = tags[key], tags[key]
		}
		if err := r.addTags(ctx, id, released); err != nil {
			return err
		}
		if err := r.removeTags(ctx, id, held); err != nil {
			return err
		}
	}
	return nil
}
