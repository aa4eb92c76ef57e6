package aws

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// rootVolume starts the names of the parameters that describe a root volume.
const rootVolume = "BlockDeviceMapping.1.Ebs."

// Image is an AMI.
type Image struct {
	Metadata
	Name     string
	Snapshot *Snapshot
	// SharedWith has accounts' IDs, the ARNs of organizations and their units, and "all".
	SharedWith []string
	// DeprecateAt is zero unless it is, or will be, deprecated.
	DeprecateAt time.Time
	// Protection is its deregistration protection, such as "enabled-without-cooldown", or "" for none.
	Protection string
	// Settings are the parameters with which it, or its source, was registered.
	Settings url.Values
}

// RootGiB is the size of the root of an instance that names none.
func (i *Image) RootGiB() int {
	size, _ := strconv.Atoi(i.Settings.Get(rootVolume + "VolumeSize"))
	return cmp.Or(size, i.Snapshot.GiB)
}

// AddImage makes an available AMI of 8 GiB that has no tags, and no blocks in its snapshot.
func (c *Cloud) AddImage(region, name string) *Image {
	s := &Snapshot{Metadata: c.newMetadata("snap", region, "completed", "", nil), GiB: 8, blocks: map[int]checksum{}}
	image := &Image{Metadata: c.newMetadata("ami", region, "available", "", nil), Name: name, Snapshot: s,
		Settings: url.Values{"Architecture": {"x86_64"}, "RootDeviceName": {"/dev/xvda"}}}
	s.hidden, image.hidden = 0, 0
	c.Snapshots, c.Images = append(c.Snapshots, s), append(c.Images, image)
	return image
}

var imageName = regexp.MustCompile(`^[\w ()\[\]./'@-]{3,128}$`)

type imageReply struct {
	ID string `xml:"imageId"`
}

func (c *Cloud) addImage(q *request, image *Image, next string, tags map[string]string) (any, error) {
	image.Name = q.form.Get("Name")
	if !imageName.MatchString(image.Name) {
		return nil, badRequest("InvalidAMIName.Malformed", "AMI names must be between 3 and 128 characters long")
	}
	image.Metadata = c.newMetadata("ami", q.region, "pending", next, tags)
	c.Images = append(c.Images, image)
	return imageReply{image.ID}, nil
}

func (c *Cloud) registerImage(q *request) (any, error) {
	tags, err := c.tagSpecifications(q, "image")
	if err != nil {
		return nil, err
	}
	s, err := find(c.Snapshots, q.region, q.form.Get(rootVolume+"SnapshotId"))
	switch {
	case err != nil:
		return nil, err
	case s.State != "completed":
		return nil, badRequest("IncorrectState", "The snapshot %s is not completed", s.ID)
	case q.form.Get("RootDeviceName") == "" || q.form.Get("RootDeviceName") != q.form.Get("BlockDeviceMapping.1.DeviceName"):
		return nil, badRequest("InvalidBlockDeviceMapping", "No root snapshot specified in device mapping.")
	case q.form.Has(rootVolume+"VolumeSize") && (q.number(rootVolume+"VolumeSize") < s.GiB || q.number(rootVolume+"VolumeSize") > 65536):
		return nil, badRequest("InvalidBlockDeviceMapping", "The volume is smaller than its snapshot, or too large")
	case q.form.Has(rootVolume + "Encrypted"):
		return nil, q.invalid("Parameter encrypted is invalid. " +
			"You cannot specify the encrypted flag if specifying a snapshot id in a block device mapping.")
	case !slices.Contains([]string{"", "i386", "x86_64", "arm64"}, q.form.Get("Architecture")):
		return nil, q.invalid("The architecture is not valid")
	}
	if err := checkUEFI(q); err != nil {
		return nil, err
	}
	for _, other := range c.Images {
		if other.Region == q.region && other.Name == q.form.Get("Name") {
			return nil, badRequest("InvalidAMIName.Duplicate", "AMI name %s is already in use by AMI %s", other.Name, other.ID)
		}
	}
	return c.addImage(q, &Image{Snapshot: s, Settings: q.form}, "available", tags["image"])
}

// copyImage lets copies share a name, and finds a bad key only later.
func (c *Cloud) copyImage(q *request) (any, error) {
	tags, err := c.tagSpecifications(q, "image", "snapshot")
	if err != nil {
		return nil, err
	}
	return c.once(q, q.form.Get("ClientToken"), func() (any, error) {
		source, err := find(c.Images, q.form.Get("SourceRegion"), q.form.Get("SourceImageId"))
		key, encrypted := q.form.Get("KmsKeyId"), q.form.Get("Encrypted") == "true"
		switch {
		case err != nil:
			return nil, err
		case source.State != "available":
			return nil, badRequest("InvalidAMIID.Unavailable", "The image %s is not available", source.ID)
		case key != "" && !encrypted:
			return nil, badRequest("InvalidParameterDependency", "KmsKeyId requires Encrypted")
		}
		s := &Snapshot{Metadata: c.newMetadata("snap", q.region, "pending", "completed", tags["snapshot"]),
			GiB: source.Snapshot.GiB, blocks: source.Snapshot.blocks}
		if encrypted || source.Snapshot.Key != "" || c.encryptsByDefault(q.region) {
			s.Key = cmp.Or(key, c.defaultKey(q.region))
		}
		next := "available"
		if key != "" && (!strings.Contains(key, ":kms:"+q.region+":") || strings.HasSuffix(key, "/disabled")) {
			next, s.next = "failed", "error"
		}
		reply, err := c.addImage(q, &Image{Snapshot: s, Settings: maps.Clone(source.Settings)}, next, tags["image"])
		if err == nil {
			c.Snapshots = append(c.Snapshots, s)
		}
		return reply, err
	})
}

func (c *Cloud) describeImages(q *request) (any, error) {
	type item struct {
		ID           string    `xml:"imageId"`
		Name         string    `xml:"name"`
		State        string    `xml:"imageState"`
		Created      string    `xml:"creationDate"`
		Architecture string    `xml:"architecture"`
		Root         string    `xml:"rootDeviceName"`
		Tags         []tagItem `xml:"tagSet>item"`
		Device       string    `xml:"blockDeviceMapping>item>deviceName"`
		GiB          int       `xml:"blockDeviceMapping>item>ebs>volumeSize"`
		Snapshot     string    `xml:"blockDeviceMapping>item>ebs>snapshotId,omitempty"`
		Encrypted    bool      `xml:"blockDeviceMapping>item>ebs>encrypted"`
		Reason       string    `xml:"stateReason>message,omitempty"`
		Deprecation  string    `xml:"deprecationTime,omitempty"`
		Protection   string    `xml:"deregistrationProtection"`
	}
	if !q.form.Has("ImageId.1") && q.form.Get("Owner.1") != "self" {
		return nil, q.invalid("A search without an owner would find other accounts' public images")
	}
	items, next, err := describePage(c, q, c.Images, "ImageId", func(i *Image) map[string]string {
		return map[string]string{"name": i.Name, "block-device-mapping.snapshot-id": i.Snapshot.ID}
	}, func(i *Image) item {
		root := i.Settings.Get("RootDeviceName")
		shown := item{i.ID, i.Name, i.State, i.created(), cmp.Or(i.Settings.Get("Architecture"), "i386"), root,
			i.tagSet(), root, i.RootGiB(), i.Snapshot.ID, i.Snapshot.Key != "", "", "", cmp.Or(i.Protection, "disabled")}
		if !i.DeprecateAt.IsZero() {
			shown.Deprecation = i.DeprecateAt.UTC().Format(timeFormat)
		}
		switch i.State {
		case "pending":
			shown.Snapshot = ""
			i.Snapshot.advance()
		case "failed":
			shown.Reason = "The KMS key is not accessible"
		}
		return shown
	})
	return struct {
		Items []item `xml:"imagesSet>item"`
		Next  string `xml:"nextToken,omitempty"`
	}{items, next}, err
}

func (c *Cloud) deregisterImage(q *request) (any, error) {
	image, err := find(c.Images, q.region, q.form.Get("ImageId"))
	if err == nil && image.Protection != "" {
		return nil, badRequest("OperationNotPermitted", "%s can't be deregistered because deregistration protection is %s", image.ID, image.Protection)
	}
	c.Images = without(c.Images, image)
	return done{true}, err
}

func (c *Cloud) enableImageDeprecation(q *request) (any, error) {
	image, err := find(c.Images, q.region, q.form.Get("ImageId"))
	at, badTime := time.Parse(time.RFC3339, q.form.Get("DeprecateAt"))
	switch {
	case err != nil:
		return nil, err
	case image.State != "available" && (image.State != "pending" || !c.DeprecatesPending):
		return nil, badRequest("InvalidAMIID.Unavailable", "The image %s is not available", image.ID)
	case badTime != nil || at.Before(time.Now().Add(c.Skew)):
		return nil, q.invalid("The deprecation time is not valid, or is in the past")
	}
	image.DeprecateAt = at.Round(time.Minute)
	return done{true}, nil
}

func (c *Cloud) disableImageDeprecation(q *request) (any, error) {
	image, err := find(c.Images, q.region, q.form.Get("ImageId"))
	if err != nil {
		return nil, err
	}
	image.DeprecateAt = time.Time{}
	return done{true}, nil
}

func (i *Image) launchPermissions() (any, error) {
	type item struct {
		Account      string `xml:"userId,omitempty"`
		Organization string `xml:"organizationArn,omitempty"`
		Unit         string `xml:"organizationalUnitArn,omitempty"`
		Group        string `xml:"group,omitempty"`
	}
	if i.State != "available" {
		return nil, badRequest("InvalidAMIID.Unavailable", "The image %s is not available", i.ID)
	}
	var items []item
	for _, grantee := range i.SharedWith {
		switch {
		case accountID.MatchString(grantee):
			items = append(items, item{Account: grantee})
		case organizationARN.MatchString(grantee):
			items = append(items, item{Organization: grantee})
		case unitARN.MatchString(grantee):
			items = append(items, item{Unit: grantee})
		default:
			items = append(items, item{Group: grantee})
		}
	}
	return struct {
		Items []item `xml:"launchPermission>item"`
	}{items}, nil
}

func (c *Cloud) shareImage(q *request) (any, error) {
	image, err := find(c.Images, q.region, q.form.Get("ImageId"))
	if err != nil {
		return nil, err
	}
	if image.State != "available" {
		return nil, badRequest("InvalidAMIID.Unavailable", "The image %s is not available", image.ID)
	}
	forms := map[string]*regexp.Regexp{"UserId": accountID, "OrganizationArn": organizationARN, "OrganizationalUnitArn": unitARN}
	var grantees []string
	for key, values := range q.form {
		if !strings.HasPrefix(key, "LaunchPermission.") {
			continue
		}
		form := forms[key[strings.LastIndex(key, ".")+1:]]
		if form == nil || !strings.HasPrefix(key, "LaunchPermission.Add.") {
			return nil, q.invalid("The fake only adds accounts, organizations and their units")
		}
		if err := checkGrantees(q, form, values); err != nil {
			return nil, err
		}
		grantees = append(grantees, values...)
	}
	return share(q, image.Snapshot, &image.SharedWith, grantees)
}
