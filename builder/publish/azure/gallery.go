package azure

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/nodebake/nodebake/builder/publish/internal/job"
)

// The features of an image definition.
const (
	controllersFeature = "DiskControllerTypes"
	acceleratedFeature = "IsAcceleratedNetworkSupported"
	securityFeature    = "SecurityType"
)

// definition names an image definition in a gallery. Only a launch has one outside the account's resource group, which it only reads.
type definition struct {
	*client
	group, gallery, name string
}

func (d definition) galleryID() string            { return d.id("Microsoft.Compute/galleries", d.gallery) }
func (d definition) definitionID() string         { return d.galleryID() + "/images/" + d.name }
func (d definition) versionID(name string) string { return d.definitionID() + "/versions/" + name }

// ensureGallery creates the gallery unless it exists. It stays if the run fails: it costs nothing,
// and another run may be using it. softDelete says whether it keeps deleted versions.
func (d definition) ensureGallery(ctx context.Context) (softDelete bool, err error) {
	var seen armcompute.GalleryProperties
	_, err = ensureHealthy(ctx, &resource{
		client: d.client, what: "the gallery " + d.galleryID(),
		get: func(ctx context.Context) (*state, error) {
			got, err := d.galleries.Get(ctx, d.ResourceGroup, d.gallery, nil)
			seen = value(got.Properties)
			return &state{tags: got.Tags, provisioning: string(value(seen.ProvisioningState))}, err
		},
		beginPut: func(ctx context.Context, _ bool) (operation, error) {
			body := armcompute.Gallery{Location: &d.Location, Tags: d.createTags(d.Tags)}
			return started(d.galleries.BeginCreateOrUpdate(ctx, d.ResourceGroup, d.gallery, body, nil))
		},
	})
	return value(value(seen.SoftDeletePolicy).IsSoftDeleteEnabled), err
}

// ensureDefinition does the same for the definition. acceptsDisks says whether a version's source may be a managed disk.
func (d definition) ensureDefinition(ctx context.Context, image *job.Image) (acceptsDisks bool, err error) {
	want := d.properties(image)
	var seen armcompute.GalleryImageProperties
	r := &resource{client: d.client, what: "the image definition " + d.definitionID()}
	r.get = func(ctx context.Context) (*state, error) {
		got, err := d.definitions.Get(ctx, d.ResourceGroup, d.gallery, d.name, nil)
		seen = value(got.Properties)
		return &state{tags: got.Tags, provisioning: string(value(seen.ProvisioningState))}, err
	}
	r.check = func(*state) error {
		if reasons := incompatibilities(seen, image); reasons != nil {
			return fmt.Errorf("%s does not fit this image: %s; choose another name", r.what, strings.Join(reasons, ", "))
		}
		return nil
	}
	r.beginPut = func(ctx context.Context, _ bool) (operation, error) {
		body := armcompute.GalleryImage{Location: &d.Location, Tags: d.createTags(d.Tags), Properties: &want}
		return started(d.definitions.BeginCreateOrUpdate(ctx, d.ResourceGroup, d.gallery, d.name, body, nil))
	}
	existed, err := ensureHealthy(ctx, r)
	if err != nil {
		return false, err
	}
	if !existed {
		return acceptsManagedDisks(want), nil
	}
	if !strings.Contains(feature(seen, controllersFeature), "nvme") {
		d.Log.Warn("the image definition does not allow NVMe, which newer machine types need", "definition", d.name)
	}
	if feature(seen, acceleratedFeature) != "true" {
		d.Log.Warn("the image definition does not declare accelerated networking", "definition", d.name)
	}
	return acceptsManagedDisks(seen), nil
}

func ensureHealthy(ctx context.Context, r *resource) (existed bool, err error) {
	existing, err := r.ensure(ctx)
	if existing != nil && existing.failed() {
		return true, fmt.Errorf("%s is in the state %s: repair or delete it", r.what, existing.provisioning)
	}
	return existing != nil, err
}

// properties are those of a new definition.
func (d definition) properties(image *job.Image) armcompute.GalleryImageProperties {
	// No two definitions in a gallery may have the same identifier, and an offer is shorter than a name.
	offer := d.name
	if len(offer) > 64 {
		offer = fmt.Sprintf("%x", sha256.Sum256([]byte(offer)))
	}
	features := []*armcompute.GalleryImageFeature{
		{Name: new(controllersFeature), Value: new("SCSI,NVMe")},
		{Name: new(acceleratedFeature), Value: new("True")},
	}
	if image.Certificate != nil {
		features = append(features, &armcompute.GalleryImageFeature{Name: new(securityFeature), Value: new(trustedLaunchSupported)})
	}
	return armcompute.GalleryImageProperties{
		Identifier:       &armcompute.GalleryImageIdentifier{Publisher: new("nodebake"), Offer: &offer, SKU: &image.Arch.Name},
		OSType:           new(armcompute.OperatingSystemTypesLinux),
		OSState:          new(armcompute.OperatingSystemStateTypesGeneralized),
		HyperVGeneration: new(armcompute.HyperVGenerationV2),
		Architecture:     new(armcompute.Architecture(image.Arch.Azure)),
		Features:         features,
	}
}

// incompatibilities lists why machines would not boot an image under a definition.
func incompatibilities(d armcompute.GalleryImageProperties, image *job.Image) (reasons []string) {
	compare := func(what, got, want string) {
		if !strings.EqualFold(got, want) {
			reasons = append(reasons, fmt.Sprintf("its %s is %s and not %s", what, got, want))
		}
	}
	compare("OS", string(value(d.OSType)), "Linux")
	compare("OS state", string(value(d.OSState)), "Generalized")
	compare("generation", string(cmp.Or(value(d.HyperVGeneration), armcompute.HyperVGenerationV1)), "V2")
	compare("architecture", string(cmp.Or(value(d.Architecture), armcompute.ArchitectureX64)), image.Arch.Azure)
	security := feature(d, securityFeature)
	acceptsKeys := strings.EqualFold(security, trustedLaunchSupported) || strings.EqualFold(security, bothSupported)
	switch {
	case image.Certificate != nil && !acceptsKeys:
		reasons = append(reasons, fmt.Sprintf("its security type is %s, and only %s can take a signed image's certificate",
			cmp.Or(security, "not set"), trustedLaunchSupported))
	case security == "trustedlaunch" || security == "confidentialvm":
		reasons = append(reasons, "it requires the security type "+security)
	}
	return reasons
}

// acceptsManagedDisks reports whether a definition's security type allows a managed disk as a version's source.
func acceptsManagedDisks(d armcompute.GalleryImageProperties) bool {
	return !strings.HasSuffix(feature(d, securityFeature), "supported")
}

// feature returns the value of a definition's feature in lower case.
func feature(d armcompute.GalleryImageProperties, name string) string {
	for _, f := range d.Features {
		if strings.EqualFold(value(f.Name), name) {
			return strings.ToLower(value(f.Value))
		}
	}
	return ""
}
