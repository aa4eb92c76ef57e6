package gce

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// Image is a Compute Engine image.
type Image struct {
	Resource
	Description      string        `json:"description,omitempty"`
	Family           string        `json:"family,omitempty"`
	Architecture     string        `json:"architecture,omitempty"`
	GuestOsFeatures  []Feature     `json:"guestOsFeatures,omitempty"`
	StorageLocations []string      `json:"storageLocations,omitempty"`
	DiskSizeGb       int64         `json:"diskSizeGb,string,omitempty"`
	SourceImage      string        `json:"sourceImage,omitempty"`
	Deprecated       *Deprecation  `json:"deprecated,omitempty"`
	InitialState     *InitialState `json:"shieldedInstanceInitialState,omitempty"`
	RawDisk          *struct {
		Source        string `json:"source"`
		ContainerType string `json:"containerType"`
	} `json:"rawDisk,omitempty"`
	// Archive is the file that it was imported from.
	Archive string `json:"-"`
	// Bindings are those of its own IAM policy.
	Bindings []Binding `json:"-"`
}

// Feature is a guest OS feature.
type Feature struct {
	Type string `json:"type"`
}

// Images is what the link of each image starts with.
const Images = "projects/" + Project + "/global/images/"

// AddImage makes an image that has no data, and returns its link. By default it is ready, and the newest.
func (c *Cloud) AddImage(image Image) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(Images+image.Name, &image.Resource, &image, cmp.Or(image.Status, "READY"))
	return Images + image.Name
}

func (i *Image) check() *apiError {
	switch {
	case (i.RawDisk == nil) == (i.SourceImage == ""):
		return invalid("resource", i.Name, "Exactly one source must be specified.")
	case i.RawDisk != nil && (i.RawDisk.ContainerType != "TAR" || !strings.HasPrefix(i.RawDisk.Source, storagePrefix) ||
		!strings.HasSuffix(i.RawDisk.Source, ".tar.gz")):
		return invalid("resource.rawDisk.source", i.RawDisk.Source, "Must be a .tar.gz file in Cloud Storage.")
	case i.Family != "" && !nameForm.MatchString(i.Family):
		return invalid("resource.family", i.Family, "Must comply with RFC1035.")
	case !slices.Contains([]string{"", "X86_64", "ARM64"}, i.Architecture):
		return invalid("resource.architecture", i.Architecture, "")
	case len(i.StorageLocations) > 1 || len(i.StorageLocations) == 1 && !slices.Contains([]string{"us", "eu", "asia", Region}, i.StorageLocations[0]):
		return invalid("resource.storageLocations", i.StorageLocations, "Unknown location.")
	}
	known := []string{"UEFI_COMPATIBLE", "GVNIC", "VIRTIO_SCSI_MULTIQUEUE", "MULTI_IP_SUBNET", "IDPF", "SEV_CAPABLE", "SEV_SNP_CAPABLE", "TDX_CAPABLE"}
	for n, f := range i.GuestOsFeatures {
		if !slices.Contains(known, f.Type) || slices.Contains(i.GuestOsFeatures[:n], f) {
			return invalid("resource.guestOsFeatures", f.Type, "")
		}
	}
	return cmp.Or(i.checkInitialState(), checkNamed(i.Name, i.Labels))
}

func (c *Cloud) insertImage(r *http.Request) (func() *apiError, *apiError) {
	image := &Image{}
	if p := cmp.Or(decode(r, image), image.check(), c.checkNameFree(Images+image.Name)); p != nil {
		return nil, p
	}
	if len(image.Labels) > 0 {
		if p := c.need(Images+image.Name, "compute.images.setLabels"); p != nil {
			return nil, p
		}
	}
	if image.RawDisk == nil {
		source, p := c.useImage(image.SourceImage)
		if p != nil {
			return nil, p
		}
		image.Archive, image.DiskSizeGb = source.Archive, source.DiskSizeGb
		for _, f := range source.GuestOsFeatures {
			if !slices.Contains(image.GuestOsFeatures, f) {
				image.GuestOsFeatures = append(image.GuestOsFeatures, f)
			}
		}
	} else if c.need("", "storage.objects.get") != nil {
		return nil, &apiError{http.StatusForbidden, "forbidden", "Required 'read' permission for '" + image.RawDisk.Source + "'"}
	}
	if image.StorageLocations == nil {
		image.StorageLocations = []string{"us"}
	}
	t, failure := c.add(Images+image.Name, &image.Resource, image, "PENDING"), c.nextFailure()
	t.busy = true
	return func() *apiError {
		// The object is read at the last moment, so that removing it early shows.
		if failure == nil && image.RawDisk != nil {
			failure = c.importDisk(image)
		}
		t.busy = false
		if failure != nil {
			t.Status = "FAILED"
		} else {
			t.Status, t.hidden = "READY", 1
		}
		return failure
	}, nil
}

func (c *Cloud) useImage(link string) (*Image, *apiError) {
	t := c.resources[strings.TrimPrefix(link, linkPrefix)]
	if t == nil || !strings.Contains(link, Images) {
		return nil, notFound(link)
	}
	if t.Status != "READY" {
		return nil, notReady(link)
	}
	image := t.body.(*Image)
	if !image.isActive() && image.Deprecated.State != "DEPRECATED" {
		return nil, invalid("resource.sourceImage", link, "The referenced image resource is obsolete.")
	}
	return image, c.need(link, "compute.images.useReadOnly")
}
