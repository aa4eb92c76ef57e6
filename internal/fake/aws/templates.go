package aws

import "slices"

// Template is a launch template.
type Template struct {
	Metadata
	Name string
	// Images has the ImageId of each version, from the first.
	Images []string
	// Snapshot, if set, is that of a second disk in every version.
	Snapshot string
	// Managed hides it from a request that does not ask for managed resources.
	Managed bool
}

// AddTemplate makes a launch template with a version for each ImageId.
func (c *Cloud) AddTemplate(region, name string, images ...string) *Template {
	t := &Template{Metadata: c.newMetadata("lt", region, "", "", nil), Name: name, Images: images}
	t.hidden = 0
	c.Templates = append(c.Templates, t)
	return t
}

func (c *Cloud) templatesFor(q *request) []*Template {
	return slices.DeleteFunc(slices.Clone(c.Templates), func(t *Template) bool { return t.Managed && !q.includesManaged() })
}

func (c *Cloud) describeTemplates(q *request) (any, error) {
	type item struct {
		ID   string `xml:"launchTemplateId"`
		Name string `xml:"launchTemplateName"`
	}
	items, next, err := ec2Page(c, q, 1, 200, func() ([]item, error) {
		return describe(q, c.templatesFor(q), "LaunchTemplateId", noFields, func(t *Template) item { return item{t.ID, t.Name} })
	})
	return struct {
		Items []item `xml:"launchTemplates>item"`
		Next  string `xml:"nextToken,omitempty"`
	}{items, next}, err
}

func (c *Cloud) describeTemplateVersions(q *request) (any, error) {
	type item struct {
		Name     string `xml:"launchTemplateName"`
		Number   int    `xml:"versionNumber"`
		Image    string `xml:"launchTemplateData>imageId,omitempty"`
		Snapshot string `xml:"launchTemplateData>blockDeviceMappingSet>item>ebs>snapshotId,omitempty"`
	}
	t, err := find(c.templatesFor(q), q.region, q.form.Get("LaunchTemplateId"))
	if err != nil {
		return nil, err
	}
	items, next, err := ec2Page(c, q, 1, 200, func() (items []item, _ error) {
		for i, image := range slices.Backward(t.Images) {
			items = append(items, item{t.Name, i + 1, image, t.Snapshot})
		}
		return items, nil
	})
	return struct {
		Items []item `xml:"launchTemplateVersionSet>item"`
		Next  string `xml:"nextToken,omitempty"`
	}{items, next}, err
}
