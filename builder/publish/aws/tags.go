package aws

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodebake/nodebake/builder/publish/internal/validate"
)

const (
	// nameTag is what the console shows as a resource's name.
	nameTag = "Name"
	// tagLimit is how many tags a resource can have.
	tagLimit = 50
	// maxTags leaves room for the tags that nodebake cannot do without: Name, and those of the digest, the version and the run.
	maxTags = tagLimit - 4
	// These are EC2's limits, in characters.
	maxTagKey, maxTagValue = 128, 256
)

// validateTags applies the length limits of the EBS direct APIs, which are one below EC2's.
func validateTags(tags map[string]string) error {
	if len(tags) > maxTags {
		return validate.Errorf("Tags", "there are %d tags, and AWS has room for %d beside nodebake's own", len(tags), maxTags)
	}
	for key, v := range tags {
		switch {
		case key == "" || utf8.RuneCountInString(key) >= maxTagKey || utf8.RuneCountInString(v) >= maxTagValue:
			return validate.Errorf("Tags", "the tag %q needs a key of 1 to 127 characters and a value of at most 255", key)
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return validate.Errorf("Tags", `the tag %s starts with "aws:", which AWS reserves`, key)
		}
	}
	return nil
}

func tagList(tags map[string]string) (list []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

// tagSpecs tags resources as they are created, so that none is ever untagged.
func tagSpecs(tags map[string]string, kinds ...types.ResourceType) (specs []types.TagSpecification) {
	for _, kind := range kinds {
		specs = append(specs, types.TagSpecification{ResourceType: kind, Tags: tagList(tags)})
	}
	return specs
}

func tagMap(list []types.Tag) map[string]string {
	tags := map[string]string{}
	for _, t := range list {
		tags[value(t.Key)] = value(t.Value)
	}
	return tags
}

func tagValue(list []types.Tag, key string) string { return tagMap(list)[key] }

// missingTags returns those of want that have lacks, or has with another value.
func missingTags(have []types.Tag, want map[string]string) map[string]string {
	want = maps.Clone(want)
	for key, v := range tagMap(have) {
		if want[key] == v {
			delete(want, key)
		}
	}
	return want
}

func (r *region) addTags(ctx context.Context, id string, tags map[string]string) error {
	if len(tags) == 0 || r.Would("set the tags %s of %s in %s", strings.Join(slices.Sorted(maps.Keys(tags)), ", "), id, r.name) {
		return nil
	}
	q := &request{action: "tag " + id, staleCodes: []string{imageNotFound, snapshotNotFound, instanceNotFound, volumeNotFound}}
	_, err := call(ctx, r, q, r.ec2.CreateTags, &ec2.CreateTagsInput{Resources: []string{id}, Tags: tagList(tags)})
	return err
}

// removeTags leaves a tag alone if its value has changed. It sends nothing for no tags, which to EC2 would mean all.
func (r *region) removeTags(ctx context.Context, id string, tags map[string]string) error {
	if len(tags) == 0 {
		return nil
	}
	q := &request{action: "untag " + id}
	_, err := call(ctx, r, q, r.ec2.DeleteTags, &ec2.DeleteTagsInput{Resources: []string{id}, Tags: tagList(tags)})
	return err
}

// addIfRoom sets a tag that nodebake can do without, unless the value is empty or the resource would have too many.
func addIfRoom(tags map[string]string, key, v string) {
	if _, has := tags[key]; v != "" && (has || len(tags) < tagLimit) {
		tags[key] = v
	}
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func tagFilter(key, value string) []types.Filter { return filter("tag:"+key, value) }
