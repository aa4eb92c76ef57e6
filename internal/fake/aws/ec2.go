package aws

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (c *Cloud) serveEC2(q *request) (any, error) {
	type action struct {
		serve func(*request) (any, error)
		// parameters are those that the fake models. It refuses any other.
		parameters string
	}
	a, ok := map[string]action{
		"CreateTags":              {c.createTags, "ResourceId Tag"},
		"DescribeSnapshots":       {c.describeSnapshots, "SnapshotId Owner Filter"},
		"DeleteSnapshot":          {c.deleteSnapshot, "SnapshotId"},
		"ModifySnapshotAttribute": {c.shareSnapshot, "SnapshotId Attribute OperationType UserId"},
		"DescribeImages":          {c.describeImages, "ImageId Owner Filter IncludeDeprecated IncludeDisabled"},
		"RegisterImage": {c.registerImage,
			"Name Description Architecture VirtualizationType BootMode UefiData EnaSupport ImdsSupport RootDeviceName BlockDeviceMapping TagSpecification"},
		"CopyImage":              {c.copyImage, "Name Description SourceRegion SourceImageId ClientToken Encrypted KmsKeyId TagSpecification"},
		"DescribeImageAttribute": {c.describeImageAttribute, "ImageId Attribute"},
		"DeregisterImage":        {c.deregisterImage, "ImageId"},
		"ModifyImageAttribute":   {c.shareImage, "ImageId LaunchPermission"},
		"DescribeInstances":      {c.describeInstances, "InstanceId Filter"},
		"RunInstances": {c.runInstances, "ImageId MinCount MaxCount ClientToken InstanceType UserData SubnetId SecurityGroupId PrivateIpAddress " +
			"MetadataOptions BlockDeviceMapping TagSpecification Placement IamInstanceProfile InstanceMarketOptions NetworkInterface"},
		"TerminateInstances": {c.terminateInstances, "InstanceId"},
		"DescribeSubnets":    {describeSubnets, "SubnetId"},
		"DescribeAddresses":  {c.describeAddresses, "Filter"},
		"AssociateAddress":   {c.associateAddress, "AllocationId InstanceId AllowReassociation"},
		"DescribeVolumes":    {c.describeVolumes, "Filter"},
		"CreateVolume":       {c.createVolume, "AvailabilityZone Size VolumeType Encrypted ClientToken TagSpecification"},
		"AttachVolume":       {c.attachVolume, "VolumeId InstanceId Device"},
		"DeleteVolume":       {c.deleteVolume, "VolumeId"},

		"GetEbsEncryptionByDefault": {c.getEncryptionByDefault, ""},
		"GetEbsDefaultKmsKeyId":     {c.getDefaultKey, ""},
	}[q.action]
	if !ok {
		return nil, badRequest("InvalidAction", "The action %s is not valid for this web service.", q.action)
	}
	q.form, _ = url.ParseQuery(string(q.body))
	for key := range q.form {
		if name, _, _ := strings.Cut(key, "."); !slices.Contains(strings.Fields("Action Version "+a.parameters), name) {
			return nil, badRequest("UnknownParameter", "The parameter %s is not recognized", key)
		}
	}
	return a.serve(q)
}

// done is the reply that says no more.
type done struct {
	Return bool `xml:"return"`
}

// list returns the values of a list parameter. name has %d in place of the index.
func (q *request) list(name string) (values []string) {
	for n := 1; q.form.Has(fmt.Sprintf(name, n)); n++ {
		values = append(values, q.form.Get(fmt.Sprintf(name, n)))
	}
	return values
}

func (q *request) number(name string) int {
	n, _ := strconv.Atoi(q.form.Get(name))
	return n
}

func (q *request) tags(prefix string) (map[string]string, error) {
	tags := map[string]string{}
	for i, key := range q.list(prefix + "Tag.%d.Key") {
		tags[key] = q.form.Get(fmt.Sprintf("%sTag.%d.Value", prefix, i+1))
		if key == "" || len(key) > 128 || len(tags[key]) > 256 || strings.HasPrefix(key, "aws:") || i == 50 {
			return nil, q.invalid("The tag %s is not valid", key)
		}
	}
	if len(tags) == 0 {
		return nil, q.invalid("A tag specification needs at least one tag")
	}
	return tags, nil
}

// tagSpecifications returns the tags for each kind of resource that a request may tag.
func (c *Cloud) tagSpecifications(q *request, kinds ...string) (specs map[string]map[string]string, err error) {
	specs = map[string]map[string]string{}
	for i, kind := range q.list("TagSpecification.%d.ResourceType") {
		if !slices.Contains(kinds, kind) {
			return nil, q.invalid("'%s' is not a valid taggable resource type for this operation.", kind)
		}
		if err := c.need(q, "ec2:CreateTags"); err != nil {
			return nil, err
		}
		if specs[kind], err = q.tags(fmt.Sprintf("TagSpecification.%d.", i+1)); err != nil {
			return nil, err
		}
	}
	return specs, nil
}

func metadataOf[T resource](all []T) (list []*Metadata) {
	for _, r := range all {
		list = append(list, r.metadata())
	}
	return list
}

func (c *Cloud) createTags(q *request) (any, error) {
	tags, err := q.tags("")
	if err != nil {
		return nil, err
	}
	for _, id := range q.list("ResourceId.%d") {
		t, err := find(slices.Concat(metadataOf(c.Snapshots), metadataOf(c.Images), metadataOf(c.Instances), metadataOf(c.Volumes)), q.region, id)
		if err != nil {
			return nil, err
		}
		maps.Copy(t.Tags, tags)
	}
	return done{true}, nil
}

// describe applies a request's IDs and filters, and shows what is left. fields gives what a filter other than a tag's may ask for.
func describe[T resource, Item any](
	q *request, all []T, idName string, fields func(T) map[string]string, show func(T) Item,
) (items []Item, err error) {
	ids := q.list(idName + ".%d")
	for _, r := range all {
		t := r.metadata()
		match := t.Region == q.region && (ids == nil || slices.Contains(ids, t.ID))
		for i, name := range q.list("Filter.%d.Name") {
			v, has := fields(r)[name]
			if key, isTag := strings.CutPrefix(name, "tag:"); isTag {
				v, has = t.Tags[key]
			} else if !has {
				return nil, q.invalid("The filter '%s' is invalid", name)
			}
			match = match && has && slices.Contains(q.list(fmt.Sprintf("Filter.%d.Value.%%d", i+1)), v)
		}
		if match && t.visible() {
			items = append(items, show(r))
			t.advance()
		}
	}
	if len(items) < len(ids) {
		return nil, notFound(ids[0])
	}
	return items, nil
}

func noFields[T any](T) map[string]string { return nil }

type tagItem struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

func (t *Metadata) tagSet() (set []tagItem) {
	for key, v := range t.Tags {
		set = append(set, tagItem{key, v})
	}
	return set
}

// created orders resources as they were made.
func (t *Metadata) created() string {
	return time.Unix(1_700_000_000+int64(t.serial), 0).UTC().Format("2006-01-02T15:04:05.000Z")
}
