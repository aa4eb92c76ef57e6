package client

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const (
	// NameTag is what the console shows as a resource's name.
	NameTag = "Name"
	// TagLimit is how many tags a resource can have.
	TagLimit = 50
	// These are EC2's limits, in characters.
	MaxTagKey, MaxTagValue = 128, 256
)

func TagList(tags map[string]string) (list []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

// TagSpecs tags resources as they are created, so that none is ever untagged.
func TagSpecs(tags map[string]string, kinds ...types.ResourceType) (specs []types.TagSpecification) {
	for _, kind := range kinds {
		specs = append(specs, types.TagSpecification{ResourceType: kind, Tags: TagList(tags)})
	}
	return specs
}

func TagMap(list []types.Tag) map[string]string {
	tags := map[string]string{}
	for _, t := range list {
		tags[Value(t.Key)] = Value(t.Value)
	}
	return tags
}

func TagValue(list []types.Tag, key string) string { return TagMap(list)[key] }

// MissingTags returns those of want that have lacks, or has with another value.
func MissingTags(have []types.Tag, want map[string]string) map[string]string {
	want = maps.Clone(want)
	for key, v := range TagMap(have) {
		if want[key] == v {
			delete(want, key)
		}
	}
	return want
}

func (r *Region) AddTags(ctx context.Context, id string, tags map[string]string) error {
	if len(tags) == 0 || r.Would("set the tags %s of %s in %s", strings.Join(slices.Sorted(maps.Keys(tags)), ", "), id, r.Name) {
		return nil
	}
	q := &Request{Action: "tag " + id, StaleCodes: []string{ImageNotFound, SnapshotNotFound, InstanceNotFound, VolumeNotFound}}
	_, err := Call(ctx, r, q, r.EC2.CreateTags, &ec2.CreateTagsInput{Resources: []string{id}, Tags: TagList(tags)})
	return err
}

// RemoveTags leaves a tag alone if its value has changed. It sends nothing for no tags, which to EC2 would mean all.
func (r *Region) RemoveTags(ctx context.Context, id string, tags map[string]string) error {
	if len(tags) == 0 {
		return nil
	}
	q := &Request{Action: "untag " + id}
	_, err := Call(ctx, r, q, r.EC2.DeleteTags, &ec2.DeleteTagsInput{Resources: []string{id}, Tags: TagList(tags)})
	return err
}

// AddIfRoom sets a tag that nodebake can do without, unless the value is empty or the resource would have too many.
func AddIfRoom(tags map[string]string, key, v string) {
	if _, has := tags[key]; v != "" && (has || len(tags) < TagLimit) {
		tags[key] = v
	}
}

func Filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func TagFilter(key, value string) []types.Filter { return Filter("tag:"+key, value) }
