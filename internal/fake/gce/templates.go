package gce

import "path"

// Template is an instance template.
type Template struct {
	Resource
	Properties struct {
		Disks []templateDisk `json:"disks"`
	} `json:"properties"`
}

type templateDisk struct {
	InitializeParams map[string]string `json:"initializeParams,omitempty"`
}

// AddTemplate makes a global or regional template in either project. It has a disk
// from each of images, which are kept as they are written, and one that exists already.
func (c *Cloud) AddTemplate(link string, images ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := &Template{Resource: Resource{Name: path.Base(link)}}
	for _, image := range images {
		t.Properties.Disks = append(t.Properties.Disks, templateDisk{map[string]string{"sourceImage": image}})
	}
	t.Properties.Disks = append(t.Properties.Disks, templateDisk{})
	c.add(link, &t.Resource, t, "")
}
