package aws

import (
	"cmp"
	"strings"
)

// Volume is an EBS volume other than a root. Its State is that of its attachment while it has one.
type Volume struct {
	Metadata
	Zone      string
	GiB       int
	Encrypted bool
	Instance  *Instance
	// Device and DeleteOnTermination belong to its attachment.
	Device              string
	DeleteOnTermination bool
}

func (c *Cloud) createVolume(q *request) (any, error) {
	tags, err := c.tagSpecifications(q, "volume")
	if err != nil {
		return nil, err
	}
	return c.once(q, q.form.Get("ClientToken"), func() (any, error) {
		v := &Volume{Zone: q.form.Get("AvailabilityZone"), GiB: q.number("Size"), Encrypted: q.form.Get("Encrypted") == "true"}
		if len(strings.TrimPrefix(v.Zone, q.region)) != 1 || v.GiB < 1 {
			return nil, q.invalid("A volume needs a zone of this region, and a size")
		}
		v.Metadata = c.newMetadata("vol", q.region, "creating", "available", tags["volume"])
		c.Volumes = append(c.Volumes, v)
		return struct {
			ID string `xml:"volumeId"`
		}{v.ID}, nil
	})
}

func (c *Cloud) describeVolumes(q *request) (any, error) {
	type attachment struct {
		Instance string `xml:"instanceId"`
		State    string `xml:"status"`
	}
	type item struct {
		ID          string       `xml:"volumeId"`
		State       string       `xml:"status"`
		Zone        string       `xml:"availabilityZone"`
		GiB         int          `xml:"size"`
		Encrypted   bool         `xml:"encrypted"`
		Tags        []tagItem    `xml:"tagSet>item"`
		Attachments []attachment `xml:"attachmentSet>item"`
	}
	items, err := describe(q, c.Volumes, "VolumeId", func(v *Volume) map[string]string {
		return map[string]string{"volume-id": v.ID}
	}, func(v *Volume) item {
		shown := item{v.ID, v.State, v.Zone, v.GiB, v.Encrypted, v.tagSet(), nil}
		if v.Instance.alive() != "" {
			shown.State, shown.Attachments = "in-use", []attachment{{v.Instance.ID, v.State}}
		} else if v.Instance != nil {
			shown.State = "available"
		}
		return shown
	})
	return struct {
		Items []item `xml:"volumeSet>item"`
	}{items}, err
}

func (c *Cloud) attachVolume(q *request) (any, error) {
	v, badVolume := find(c.Volumes, q.region, q.form.Get("VolumeId"))
	i, badInstance := find(c.Instances, q.region, q.form.Get("InstanceId"))
	switch {
	case badVolume != nil || badInstance != nil:
		return nil, cmp.Or(badVolume, badInstance)
	case v.Instance.alive() != "":
		return nil, badRequest("VolumeInUse", "%s is already attached to an instance", v.ID)
	case v.State == "creating" || i.State != "running" && i.State != "stopped":
		return nil, badRequest("IncorrectState", "%s or %s is not ready", v.ID, i.ID)
	case v.Zone != i.Zone:
		return nil, badRequest("InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", v.ID, i.ID)
	case !strings.HasPrefix(q.form.Get("Device"), "/dev/sd"):
		return nil, q.invalid("The device name is not valid")
	}
	v.Instance, v.State, v.next = i, "attaching", "attached"
	v.Device, v.DeleteOnTermination = q.form.Get("Device"), false
	return done{true}, nil
}

func (c *Cloud) deleteVolume(q *request) (any, error) {
	v, err := find(c.Volumes, q.region, q.form.Get("VolumeId"))
	switch {
	case err != nil:
		return nil, err
	case v.Instance.alive() != "":
		return nil, badRequest("VolumeInUse", "Volume %s is currently attached to %s", v.ID, v.Instance.ID)
	case v.State == "creating":
		return nil, badRequest("IncorrectState", "The volume '%s' is 'creating'", v.ID)
	}
	c.Volumes = without(c.Volumes, v)
	return done{true}, nil
}
