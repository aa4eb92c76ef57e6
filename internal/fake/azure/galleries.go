package azure

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
)

type definition = armcompute.GalleryImageProperties

type version struct {
	armcompute.GalleryImageVersionProperties
	// file holds the raw disk.
	file string
	// served is the publishing profile of the last operation that succeeded, which is what machines see.
	served *armcompute.GalleryImageVersionPublishingProfile
}

func (c *Cloud) putGallery(call *call) (*resource, func(), *apiError) {
	var g armcompute.GalleryProperties
	e, apiErr := decode(call, &g)
	g.Identifier = &armcompute.GalleryIdentifier{UniqueName: new(Subscription + "-" + strings.ToUpper(e.Name))}
	return &resource{envelope: e, body: &g}, nil, apiErr
}

func (c *Cloud) putDefinition(call *call) (*resource, func(), *apiError) {
	d := &definition{}
	e, apiErr := decode(call, d)
	if apiErr != nil {
		return nil, nil, apiErr
	}
	id := value(d.Identifier)
	if d.OSType == nil || d.OSState == nil || id.Publisher == nil || id.Offer == nil || id.SKU == nil || len(*id.Offer) > 64 || len(*id.SKU) > 64 {
		return nil, nil, invalid("osType, osState and an identifier with an offer and a sku of at most 64 characters are required.")
	}
	d.HyperVGeneration = cmp.Or(d.HyperVGeneration, new(armcompute.HyperVGenerationV1))
	d.Architecture = cmp.Or(d.Architecture, new(armcompute.ArchitectureX64))
	for _, f := range d.Features {
		allowed := map[string][]string{
			"DiskControllerTypes": {"SCSI", "SCSI,NVMe"}, "IsAcceleratedNetworkSupported": {"True", "False"},
			"SecurityType": {"TrustedLaunch", "TrustedLaunchSupported", "TrustedLaunchAndConfidentialVmSupported"},
		}
		if !slices.Contains(allowed[value(f.Name)], value(f.Value)) || (*f.Value == "SCSI,NVMe" || *f.Name == "SecurityType") &&
			*d.HyperVGeneration != armcompute.HyperVGenerationV2 {
			return nil, nil, invalid("The feature %s=%s is not valid for this gallery image.", value(f.Name), value(f.Value))
		}
	}
	for _, other := range c.resources {
		if o, ok := other.body.(*definition); ok && other != call.existing &&
			strings.EqualFold(parentOf(other.ID), parentOf(call.id)) && reflect.DeepEqual(o.Identifier, d.Identifier) {
			return nil, nil, newError(http.StatusConflict, "OperationNotAllowed",
				"The gallery image '%s' has the same publisher, offer and sku.", other.Name)
		}
	}
	return &resource{envelope: e, body: d}, nil, nil
}

func (c *Cloud) putVersion(call *call) (*resource, func(), *apiError) {
	v := &version{}
	e, apiErr := decode(call, &v.GalleryImageVersionProperties)
	if apiErr = cmp.Or(apiErr, v.checkProfile(e.Location)); apiErr != nil {
		return nil, nil, apiErr
	}
	if deleted := c.find(softDeletedID(call.id)); deleted != nil {
		delete(c.resources, strings.ToLower(deleted.ID))
		r := deleted.body.(softDeleted).version
		return r, r.body.(*version).replicate, nil
	}
	storage := value(v.StorageProfile)
	twin, source := value(value(storage.Source).ID), value(value(storage.OSDiskImage).Source)
	if call.existing != nil {
		old := call.existing.body.(*version).StorageProfile
		if twin != value(value(old.Source).ID) || !reflect.DeepEqual(source, value(old.OSDiskImage.Source)) {
			return nil, nil, newError(http.StatusConflict, "PropertyChangeNotAllowed",
				"Changing property 'galleryImageVersion.properties.storageProfile' is not allowed.")
		}
	}
	_, d := lookup[*definition](c, parentOf(call.id))
	if apiErr := v.checkUEFI(d); apiErr != nil {
		return nil, nil, apiErr
	}
	var blob string
	var size int64
	switch {
	case twin != "" && kindOf(twin) == managedImageKind && source == armcompute.GalleryDiskImageSource{}:
		blob, apiErr = c.managedSource(call, e, twin, d)
	case source.ID != nil && supportsTrustedLaunch(d):
		apiErr = invalid("The security type '%s' is not supported for the source id '%s'. "+
			"Only a VHD blob, a managed image or a gallery image version is.", securityType(d), *source.ID)
	case twin != "" && source == armcompute.GalleryDiskImageSource{}:
		apiErr = c.authorizeLink(call, versionKind+"/read", twin)
		r, other := lookup[*version](c, twin)
		if r == nil || r.state != succeeded || !other.isIn(e.Location) {
			return nil, nil, invalid("The source '%s' is not replicated to %s.", twin, e.Location)
		}
		if _, o := lookup[*definition](c, parentOf(twin)); *o.HyperVGeneration != *d.HyperVGeneration || *o.OSState != *d.OSState {
			return nil, nil, invalid("The source '%s' has another generation or OS state than the gallery image.", twin)
		}
		v.file, size = other.file, int64(*other.StorageProfile.OSDiskImage.SizeInGB)<<30
	case twin == "" && source.ID != nil && source.URI == nil:
		apiErr = c.authorizeLink(call, diskKind+"/write", *source.ID)
		r, disk := lookup[*disk](c, *source.ID)
		if r == nil || r.Location != e.Location || disk.blob == "" || !disk.is(armcompute.DiskStateUnattached) {
			return nil, nil, invalid("The source '%s' is not in %s, or its upload has not ended.", *source.ID, e.Location)
		}
		if value(disk.HyperVGeneration) != *d.HyperVGeneration || value(disk.OSType) != *d.OSType {
			return nil, nil, invalid("The source '%s' has another generation or OS type than the gallery image.", *source.ID)
		}
		blob = disk.blob
	case twin == "" && source.ID == nil && strings.EqualFold(value(source.StorageAccountID),
		Prefix+"Microsoft.Storage/storageAccounts/"+StorageAccount):
		var ok bool
		if blob, ok = strings.CutPrefix(value(source.URI), c.storage.endpoint()+"/"); !ok || e.Location != Location || strings.Contains(blob, "?") {
			return nil, nil, invalid("The source blob is not in the storage account, or that is not in %s.", e.Location)
		}
		apiErr = cmp.Or(c.authorizeLink(call, "Microsoft.Storage/storageAccounts/listKeys/action", *source.StorageAccountID), c.checkVHD(blob))
	default:
		apiErr = invalid("The storage profile needs one source: an id, or a uri with its storageAccountId.")
	}
	if apiErr != nil {
		return nil, nil, apiErr
	}
	if blob != "" {
		size = c.storage.size(blob) - footerSize
	}
	v.StorageProfile.OSDiskImage = cmp.Or(v.StorageProfile.OSDiskImage, &armcompute.GalleryOSDiskImage{})
	v.StorageProfile.OSDiskImage.SizeInGB = new(int32((size + 1<<30 - 1) >> 30))
	v.PublishingProfile.PublishedDate = new(time.Now())
	r := &resource{envelope: e, body: v}
	// The source is read last, so that one that is removed too early is missed.
	return r, func() {
		if blob != "" && c.storage.size(blob) < 0 {
			r.state = failed
			return
		}
		if blob != "" {
			v.file = c.copyOut(blob, size)
		}
		v.replicate()
	}, nil
}

// copyOut writes a VHD's disk to a sparse file.
func (c *Cloud) copyOut(blob string, size int64) string {
	f, err := os.Create(filepath.Join(c.dir, fmt.Sprintf("%s-%d.raw", path.Base(blob), c.clock)))
	c.must(err)
	defer f.Close()
	for _, r := range c.storage.ranges(blob) {
		for at := r.Start; at <= r.End; at += maxWrite {
			_, err := f.WriteAt(c.storage.read(blob, at, min(maxWrite, r.End+1-at)), at)
			c.must(err)
		}
	}
	c.must(f.Truncate(size))
	return f.Name()
}
