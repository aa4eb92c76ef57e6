package azure

import (
	"encoding/json"
	"slices"
	"time"
)

// inspect runs look once every operation has ended.
func inspect[T any](c *Cloud, look func() T) T {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance(operationTicks)
	return look()
}

func (c *Cloud) configure(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// BlobEndpoint is StorageAccount's address.
func (c *Cloud) BlobEndpoint() string { return c.storage.endpoint() }

// Fail makes the next writes to a kind of resource, such as "virtualMachines", end with these codes in turn.
func (c *Cloud) Fail(kind string, codes ...string) { c.configure(func() { c.failures[kind] = codes }) }

// PollAfter is sent as Retry-After with an operation's status. To ask again sooner fails the test.
func (c *Cloud) PollAfter(d time.Duration) { c.configure(func() { c.pollAfter = d }) }

// Age lets time pass for the disks, the image versions, the blobs and their signatures.
func (c *Cloud) Age(d time.Duration) {
	c.configure(func() {
		for _, r := range c.resources {
			if disk, ok := r.body.(*disk); ok {
				disk.TimeCreated, disk.expiry = new(disk.TimeCreated.Add(-d)), disk.expiry.Add(-d)
			}
			if v, ok := r.body.(*version); ok {
				profile := v.PublishingProfile
				profile.PublishedDate = new(profile.PublishedDate.Add(-d))
				if profile.EndOfLifeDate != nil {
					profile.EndOfLifeDate = new(profile.EndOfLifeDate.Add(-d))
				}
			}
		}
		for _, b := range c.blobs.all {
			b.created = b.created.Add(-d)
		}
	})
}

// Changes counts the requests to Resource Manager and Storage that were not reads.
func (c *Cloud) Changes() int { return inspect(c, func() int { return c.changes }) }

// Billable lists, in order, the IDs of the disks, managed images, image versions, machines and interfaces, and the blobs' addresses.
func (c *Cloud) Billable() []string {
	return inspect(c, func() []string {
		var all []string
		for _, name := range c.storage.list() {
			all = append(all, c.storage.endpoint()+"/"+Container+"/"+name)
		}
		for _, r := range c.resources {
			switch r.body.(type) {
			case *disk, *managedImage, *version, *machine, *nic:
				all = append(all, r.ID)
			}
		}
		slices.Sort(all)
		return all
	})
}

// Read decodes a resource, as a GET would return it, and reports whether it exists.
func (c *Cloud) Read(id string, into any) bool {
	return inspect(c, func() bool {
		r := c.find(id)
		if r != nil {
			text, _ := json.Marshal(r)
			c.must(json.Unmarshal(text, into))
		}
		return r != nil
	})
}

// Peek returns each resource as a GET would, by its ID. Unlike the other methods, it lets no operation end.
func (c *Cloud) Peek() map[string]string {
	all := map[string]string{}
	c.configure(func() {
		for _, r := range c.resources {
			text, err := json.Marshal(r)
			c.must(err)
			all[r.ID] = string(text)
		}
	})
	return all
}

// Latest returns the name of the version that a machine in a region would get from a definition, or "". It lets no operation end.
func (c *Cloud) Latest(definitionID, region string) (name string) {
	c.configure(func() { name = c.latest(definitionID, region) })
	return name
}

// Disk returns the path of a file with an image version's raw disk, or nothing. Do not change the file.
func (c *Cloud) Disk(id string) string {
	return inspect(c, func() string {
		if r, v := lookup[*version](c, id); r != nil && r.state == succeeded {
			return v.file
		}
		return ""
	})
}
