package aws

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// What every region has. The subnets are in the zones a and b. Like those of a default VPC, they give public addresses.
const (
	SubnetA       = "subnet-0000000000000000a"
	SubnetB       = "subnet-0000000000000000b"
	SecurityGroup = "sg-0000000000000000c"
	Profile       = "node"
)

// Instance is an EC2 instance.
type Instance struct {
	Metadata
	Zone, Address string
	// PublicAddress is the one that the subnet gave, if it gave one.
	PublicAddress  string
	SecurityGroups []string
	RootEncrypted  bool
	UserData       []byte
	// Forwards says that its source/destination check is off.
	Forwards bool
	// Managed hides it from a list that does not ask for managed resources.
	Managed bool
	// Settings are the parameters with which it was started.
	Settings url.Values
}

// AddInstance makes a running instance that has no tags.
func (c *Cloud) AddInstance(image *Image) *Instance {
	i := &Instance{Metadata: c.newMetadata("i", image.Region, "running", "", nil), Settings: url.Values{"ImageId": {image.ID}}}
	i.hidden = 0
	c.Instances = append(c.Instances, i)
	return i
}

// Address is an Elastic IP.
type Address struct {
	Metadata
	IP       string
	Instance *Instance
}

// AddAddress reserves an Elastic IP.
func (c *Cloud) AddAddress(region, name, ip string) *Address {
	a := &Address{Metadata: c.newMetadata("eipalloc", region, "", "", map[string]string{"Name": name}), IP: ip}
	a.hidden = 0
	c.Addresses = append(c.Addresses, a)
	return a
}

// alive is the ID of an instance that holds on to its volumes and addresses, or "".
func (i *Instance) alive() string {
	if i == nil || i.State == "terminated" {
		return ""
	}
	return i.ID
}

func subnetZone(q *request, id string) (string, error) {
	if id != SubnetA && id != SubnetB {
		return "", notFound(id)
	}
	return q.region + id[len(id)-1:], nil
}

func describeSubnets(q *request) (any, error) {
	zone, err := subnetZone(q, q.form.Get("SubnetId.1"))
	return struct {
		Zone string `xml:"subnetSet>item>availabilityZone"`
	}{zone}, err
}

type instanceItem struct {
	ID      string     `xml:"instanceId"`
	State   string     `xml:"instanceState>name"`
	Zone    string     `xml:"placement>availabilityZone"`
	Address string     `xml:"privateIpAddress"`
	Public  string     `xml:"ipAddress,omitempty"`
	Started string     `xml:"launchTime"`
	Tags    []tagItem  `xml:"tagSet>item"`
	Image   string     `xml:"imageId"`
	Root    string     `xml:"rootDeviceName"`
	Disks   []diskItem `xml:"blockDeviceMapping>item"`
	NICs    []nicItem  `xml:"networkInterfaceSet>item"`
}

type diskItem struct {
	Device string `xml:"deviceName"`
	Volume string `xml:"ebs>volumeId"`
	Delete bool   `xml:"ebs>deleteOnTermination"`
}

type nicItem struct {
	ID          string           `xml:"networkInterfaceId"`
	Index       int              `xml:"attachment>deviceIndex"`
	Check       bool             `xml:"sourceDestCheck"`
	Association *associationItem `xml:"association"`
}

type associationItem struct {
	IP    string `xml:"publicIp"`
	Owner string `xml:"ipOwnerId"`
}

func (i *Instance) primaryNIC() string { return "en" + i.ID }

func (c *Cloud) instanceItem(i *Instance) instanceItem {
	const root = "/dev/xvda"
	item := instanceItem{i.ID, i.State, i.Zone, i.Address, i.PublicAddress, i.created(), i.tagSet(), i.Settings.Get("ImageId"), root, nil, nil}
	if i.alive() == "" {
		return item
	}
	item.Disks = []diskItem{{root, "vol" + i.ID[1:], true}}
	for _, v := range c.Volumes {
		if v.Instance == i {
			item.Disks = append(item.Disks, diskItem{v.Device, v.ID, v.DeleteOnTermination})
		}
	}
	primary := nicItem{ID: i.primaryNIC(), Check: !i.Forwards}
	if i.PublicAddress != "" {
		primary.Association = &associationItem{i.PublicAddress, "amazon"}
	}
	for _, a := range c.Addresses {
		if a.Instance == i {
			primary.Association = &associationItem{a.IP, Account}
		}
	}
	// A CNI plugin has added a second interface.
	item.NICs = []nicItem{primary, {ID: "eni-0000000000000000f", Index: 1, Check: true}}
	return item
}

func (c *Cloud) runInstances(q *request) (any, error) {
	tags, err := c.tagSpecifications(q, "instance", "volume", "network-interface")
	if err != nil {
		return nil, err
	}
	return c.once(q, q.form.Get("ClientToken"), func() (any, error) {
		i := &Instance{Zone: cmp.Or(q.form.Get("Placement.AvailabilityZone"), q.region+"a"), Settings: q.form}
		if err := cmp.Or(c.checkInstance(q, i), c.connect(q, i)); err != nil {
			return nil, err
		}
		i.Metadata = c.newMetadata("i", q.region, "pending", "running", tags["instance"])
		c.Instances = append(c.Instances, i)
		return struct {
			Item instanceItem `xml:"instancesSet>item"`
		}{c.instanceItem(i)}, nil
	})
}

func (c *Cloud) checkInstance(q *request, i *Instance) error {
	image, err := find(c.Images, q.region, q.form.Get("ImageId"))
	if err != nil {
		return err
	}
	i.RootEncrypted = image.Snapshot.Key != "" || c.encryptsByDefault(q.region) || q.form.Get(rootVolume+"Encrypted") == "true"
	profile := q.form.Get("IamInstanceProfile.Name") + strings.TrimPrefix(q.form.Get("IamInstanceProfile.Arn"),
		"arn:aws:iam::"+Account+":instance-profile/")
	if profile != "" {
		if err := c.need(q, "iam:PassRole"); err != nil {
			return err
		}
	}
	i.UserData, err = base64.StdEncoding.DecodeString(q.form.Get("UserData"))
	const rate = rootVolume + "VolumeInitializationRate"
	switch {
	case err != nil || len(i.UserData) > 16384:
		return q.invalid("User data is limited to 16384 bytes, in base64")
	case profile != "" && profile != Profile:
		return q.invalid("Value (%s) for parameter iamInstanceProfile is invalid", profile)
	case q.number("MinCount") != 1 || q.number("MaxCount") != 1:
		return q.invalid("The fake starts one instance at a time")
	case gravitonType.MatchString(q.form.Get("InstanceType")) != (image.Settings.Get("Architecture") == "arm64"):
		return q.invalid("The architecture of the instance type does not match that of the AMI")
	case q.form.Get("BlockDeviceMapping.1.DeviceName") != image.Settings.Get("RootDeviceName") ||
		q.number(rootVolume+"VolumeSize") < image.Snapshot.GiB:
		return badRequest("InvalidBlockDeviceMapping", "The volume is not the root, or is smaller than its snapshot")
	case q.form.Has(rate) && (q.number(rate) < 100 || q.number(rate) > 300):
		return q.invalid("The volume initialization rate must be between 100 and 300 MiB/s")
	}
	return nil
}

// gravitonType matches m6g, c7gn and g5g, and not g5 or g4dn.
var gravitonType = regexp.MustCompile(`^(a1|[a-z]+\d+g[a-z]*)\.`)

// connect reads the network's settings, which belong either to the instance or to its one interface.
func (c *Cloud) connect(q *request, i *Instance) error {
	const nic = "NetworkInterface.1."
	prefix := ""
	if slices.ContainsFunc(slices.Collect(maps.Keys(q.form)), func(key string) bool { return strings.HasPrefix(key, nic) }) {
		prefix = nic
	}
	switch {
	case prefix == nic && (q.form.Has("SubnetId") || q.form.Has("SecurityGroupId.1") || q.form.Has("PrivateIpAddress")):
		return badRequest("InvalidParameterCombination",
			"Network interfaces and an instance-level subnet, security group or address may not be specified on the same request")
	case prefix == nic && q.form.Get(nic+"DeviceIndex") != "0":
		return q.invalid("Each network interface requires a device index, and the first has 0")
	}
	if q.form.Has(prefix + "SubnetId") {
		zone, err := subnetZone(q, q.form.Get(prefix+"SubnetId"))
		if err != nil {
			return err
		}
		i.Zone = zone
	}
	i.SecurityGroups = q.list(prefix + "SecurityGroupId.%d")
	if unknown := without(slices.Clone(i.SecurityGroups), SecurityGroup); len(unknown) > 0 {
		return notFound(unknown[0])
	}
	i.Address = cmp.Or(q.form.Get(prefix+"PrivateIpAddress"), fmt.Sprint("10.0.1.", c.serial))
	if slices.ContainsFunc(c.Instances, func(other *Instance) bool { return other.alive() != "" && other.Address == i.Address }) {
		return badRequest("InvalidIPAddress.InUse", "Address %s is in use.", i.Address)
	}
	if q.form.Get(nic+"AssociatePublicIpAddress") != "false" {
		i.PublicAddress = fmt.Sprint("198.51.100.", c.serial)
	}
	return nil
}

func (c *Cloud) describeInstances(q *request) (any, error) {
	shown := slices.DeleteFunc(slices.Clone(c.Instances), func(i *Instance) bool { return i.Managed && !q.includesManaged() })
	items, next, err := describePage(c, q, shown, "InstanceId", func(i *Instance) map[string]string {
		return map[string]string{"image-id": i.Settings.Get("ImageId")}
	}, c.instanceItem)
	return struct {
		Items []instanceItem `xml:"reservationSet>item>instancesSet>item"`
		Next  string         `xml:"nextToken,omitempty"`
	}{items, next}, err
}

func (q *request) includesManaged() bool { return q.form.Get("IncludeManagedResources") == "true" }

func (c *Cloud) modifyInstanceAttribute(q *request) (any, error) {
	i, err := find(c.Instances, q.region, q.form.Get("InstanceId"))
	if err != nil {
		return nil, err
	}
	for n, device := range q.list("BlockDeviceMapping.%d.DeviceName") {
		v := slices.IndexFunc(c.Volumes, func(v *Volume) bool { return v.Instance.alive() == i.ID && v.Device == device })
		if v < 0 {
			return nil, badRequest("InvalidInstanceAttributeValue", "No device is currently mapped at %s", device)
		}
		c.Volumes[v].DeleteOnTermination = q.form.Get(fmt.Sprintf("BlockDeviceMapping.%d.Ebs.DeleteOnTermination", n+1)) != "false"
	}
	return done{true}, nil
}

func (c *Cloud) modifyInterfaceAttribute(q *request) (any, error) {
	id := q.form.Get("NetworkInterfaceId")
	for _, i := range c.Instances {
		if i.alive() != "" && i.Region == q.region && i.primaryNIC() == id {
			i.Forwards = q.form.Get("SourceDestCheck.Value") == "false"
			return done{true}, nil
		}
	}
	return nil, notFound(id)
}

func (c *Cloud) terminateInstances(q *request) (any, error) {
	i, err := find(c.Instances, q.region, q.form.Get("InstanceId.1"))
	if i.alive() != "" {
		i.State, i.next = "shutting-down", "terminated"
		c.Volumes = slices.DeleteFunc(c.Volumes, func(v *Volume) bool { return v.Instance == i && v.DeleteOnTermination })
	}
	return done{true}, err
}

func (c *Cloud) describeAddresses(q *request) (any, error) {
	type item struct {
		ID          string `xml:"allocationId"`
		IP          string `xml:"publicIp"`
		Instance    string `xml:"instanceId,omitempty"`
		Association string `xml:"associationId,omitempty"`
	}
	items, err := describe(q, c.Addresses, "AllocationId", func(a *Address) map[string]string {
		return map[string]string{"allocation-id": a.ID, "public-ip": a.IP}
	}, func(a *Address) item {
		return item{a.ID, a.IP, a.Instance.alive(), strings.Replace(a.Instance.alive(), "i-", "eipassoc-", 1)}
	})
	return struct {
		Items []item `xml:"addressesSet>item"`
	}{items}, err
}

func (c *Cloud) associateAddress(q *request) (any, error) {
	a, badAddress := find(c.Addresses, q.region, q.form.Get("AllocationId"))
	i, badInstance := find(c.Instances, q.region, q.form.Get("InstanceId"))
	switch {
	case badAddress != nil || badInstance != nil:
		return nil, cmp.Or(badAddress, badInstance)
	case i.State != "running" && i.State != "stopped":
		return nil, badRequest("InvalidInstanceID", "The instance '%s' is not in a valid state for this operation.", i.ID)
	case a.Instance.alive() != "" && q.form.Get("AllowReassociation") == "false":
		return nil, badRequest("Resource.AlreadyAssociated", "resource %s is already associated", a.ID)
	}
	a.Instance = i
	return done{true}, nil
}
