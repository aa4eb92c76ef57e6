package family

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish"
	"github.com/nodebake/nodebake/builder/publish/aws/internal/client"
)

// reveal makes an AMI current: neither a candidate nor deprecated, and with the user's tags.
func (r *region) reveal(ctx context.Context, image *types.Image) error {
	id := value(image.ImageId)
	// The state goes first, or publishing again after a killed run would deprecate the promoted AMI.
	if client.IsCandidate(image) && !r.Would("remove the tag %s of %s in %s", publish.StateTag, id, r.Name) {
		if err := r.RemoveTags(ctx, id, client.StateTags(client.TaggedState(image))); err != nil {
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
	id, tags := value(image.ImageId), client.TagMap(image.Tags)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(tags)), func(key string) bool { return !strings.HasPrefix(key, client.HeldPrefix) })
	if len(keys) == 0 || r.Would("give %s in %s the tags that were held back", id, r.Name) {
		return nil
	}
	for batch := range slices.Chunk(keys, max(1, client.TagLimit-len(tags))) {
		held, released := map[string]string{}, map[string]string{}
		for _, key := range batch {
			held[key], released[strings.TrimPrefix(key, client.HeldPrefix)] = tags[key], tags[key]
		}
		if err := r.AddTags(ctx, id, released); err != nil {
			return err
		}
		if err := r.RemoveTags(ctx, id, held); err != nil {
			return err
		}
	}
	return nil
}

func (r *region) undeprecate(ctx context.Context, image *types.Image) error {
	id := value(image.ImageId)
	if !client.IsDeprecated(image) || r.Would("cancel the deprecation of %s in %s", id, r.Name) {
		return nil
	}
	q := &client.Request{Action: "cancel the deprecation of " + id}
	_, err := client.Call(ctx, r.Region, q, r.EC2.DisableImageDeprecation, &ec2.DisableImageDeprecationInput{ImageId: &id})
	return err
}
