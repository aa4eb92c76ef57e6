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
		"DeleteTags":              {c.deleteTags, "ResourceId Tag"},
		"DescribeSnapshots":       {c.describeSnapshots, "SnapshotId Owner Filter MaxResults NextToken"},
		"DeleteSnapshot":          {c.deleteSnapshot, "SnapshotId"},
		"ModifySnapshotAttribute": {c.shareSnapshot, "SnapshotId Attribute OperationType UserId"},
		"DescribeImages":          {c.describeImages, "ImageId Owner Filter IncludeDeprecated IncludeDisabled MaxResults NextToken"},
		"RegisterImage": {c.registerImage,
			"Name Description Architecture VirtualizationType BootMode UefiData EnaSupport ImdsSupport RootDeviceName BlockDeviceMapping TagSpecification"},
		"CopyImage":              {c.copyImage, "Name Description SourceRegion SourceImageId ClientToken Encrypted KmsKeyId TagSpecification"},
		"DescribeImageAttribute": {c.describeImageAttribute, "ImageId Attribute"},
		"DeregisterImage":        {c.deregisterImage, "ImageId"},
		"ModifyImageAttribute":   {c.shareImage, "ImageId LaunchPermission"},
		"DescribeInstances":      {c.describeInstances, "InstanceId Filter IncludeManagedResources MaxResults NextToken"},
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
		"DescribeRegions":           {c.describeRegions, ""},
		"EnableImageDeprecation":    {c.enableImageDeprecation, "ImageId DeprecateAt"},
		"DisableImageDeprecation":   {c.disableImageDeprecation, "ImageId"},

		"ModifyInstanceAttribute":         {c.modifyInstanceAttribute, "InstanceId BlockDeviceMapping"},
		"ModifyNetworkInterfaceAttribute": {c.modifyInterfaceAttribute, "NetworkInterfaceId SourceDestCheck"},
		"DescribeLaunchTemplates":         {c.describeTemplates, "IncludeManagedResources MaxResults NextToken"},
		"DescribeLaunchTemplateVersions":  {c.describeTemplateVersions, "LaunchTemplateId IncludeManagedResources MaxResults NextToken"},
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
		t, err := c.taggable(q, id)
		if err != nil {
			return nil, err
		}
		all := maps.Clone(t.Tags)
		maps.Copy(all, tags)
		if len(all) > 50 {
			return nil, badRequest("TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")
		}
		t.Tags = all
	}
	return done{true}, nil
}

func (c *Cloud) taggable(q *request, id string) (*Metadata, error) {
	return find(slices.Concat(metadataOf(c.Snapshots), metadataOf(c.Images), metadataOf(c.Instances), metadataOf(c.Volumes)), q.region, id)
}

// deleteTags removes all tags if it is given none, and one with a value only if that matches.
func (c *Cloud) deleteTags(q *request) (any, error) {
	t, err := c.taggable(q, q.form.Get("ResourceId.1"))
	if err != nil {
		return nil, err
	}
	keys := q.list("Tag.%d.Key")
	if keys == nil {
		clear(t.Tags)
	}
	for i, key := range keys {
		if name := fmt.Sprintf("Tag.%d.Value", i+1); !q.form.Has(name) || q.form.Get(name) == t.Tags[key] {
			delete(t.Tags, key)
		}
	}
	return done{true}, nil
}

func (c *Cloud) describeRegions(*request) (any, error) {
	type item struct {
		Name string `xml:"regionName"`
	}
	var reply struct {
		Items []item `xml:"regionInfo>item"`
	}
	names := slices.Clone(c.Regions)
	for _, image := range c.Images {
		names = append(names, image.Region)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		reply.Items = append(reply.Items, item{name})
	}
	return reply, nil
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
			values := q.list(fmt.Sprintf("Filter.%d.Value.%%d", i+1))
			v, has := fields(r)[name]
			switch key, isTag := strings.CutPrefix(name, "tag:"); {
			case len(values) == 0 || len(values) > 200:
				return nil, badRequest("FilterLimitExceeded", "A filter takes 1 to 200 values")
			case isTag:
				v, has = t.Tags[key]
			case name == "tag-key":
				v = values[0]
				_, has = t.Tags[v]
			case !has:
				return nil, q.invalid("The filter '%s' is invalid", name)
			}
			match = match && has && slices.Contains(values, v)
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

const timeFormat = "2006-01-02T15:04:05.000Z"

// created orders resources as they were made.
func (t *Metadata) created() string {
	return time.Unix(1_700_000_000+int64(t.serial), 0).UTC().Format(timeFormat)
}
